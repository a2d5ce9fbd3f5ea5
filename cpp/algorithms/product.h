// The interval matrix product.
#pragma once

#include "base/view.h"

namespace ivmf {

// out = the hull of a * b, term by term, rounded outward. The operands must be valid intervals of
// matching shapes, and must not overlap `out`. The result does not depend on `threads`.
template <class T>
void product(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out, int threads);

}  // namespace ivmf
