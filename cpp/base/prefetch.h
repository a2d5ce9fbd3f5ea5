// A hint to the cache. Always inlined, so the kernels of each instruction set may use it too.
#pragma once

#include "base/view.h"

namespace ivmf {

// Asks for `size` items to be brought into the second-level cache.
template <class T>
[[gnu::always_inline]] inline void prefetch(const T* start, Index size) {
  for (Index k = 0; k < size; k += 64 / sizeof(T)) __builtin_prefetch(start + k, 0, 2);
}

}  // namespace ivmf
