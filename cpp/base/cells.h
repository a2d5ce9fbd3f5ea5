// The known cells of a sparse interval matrix, in any order.
#pragma once

#include <cstdint>

#include "base/view.h"

namespace ivmf {

struct Cells {
  Index size;
  const std::int32_t *rows, *cols;
  const double *lo, *hi;
};

}  // namespace ivmf
