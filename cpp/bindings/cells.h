// NumPy vectors as Cells, and the vectors that are returned for them.
#pragma once

#include <pybind11/stl.h>

#include <optional>

#include "base/cells.h"
#include "bindings/arrays.h"

namespace ivmf {

using Optional = const std::optional<py::array>&;

template <class T>
const T* optional_vector(Optional array, Index size) {
  return array ? contiguous<const T>(*array, {size}) : nullptr;
}

// Positions that must lie in [first, first + count).
inline const std::int32_t* positions(Array array, Index size, Index first, Index count) {
  const auto* data = contiguous<const std::int32_t>(array, {size});
  require(first >= 0 && count >= 0 && first + count <= INT32_MAX + Index{1}, "too many lines");
  const std::uint32_t start = first, length = count;
  std::uint32_t outside = 0;
  for (Index c = 0; c < size; ++c) outside |= static_cast<std::uint32_t>(data[c]) - start >= length;
  require(!outside, "a position is out of range");
  return data;
}

// Where each of `rows` runs begins among `size` entries, and then where the last ends.
inline const Index* run_starts(Array array, Index rows, Index size) {
  const Index* starts = contiguous<const Index>(array, {rows + 1});
  require(starts[0] >= 0 && std::is_sorted(starts, starts + rows + 1) && starts[rows] <= size,
          "a start is out of range");
  return starts;
}

inline Cells cells_of(Array rows, Array cols, Optional lo, Optional hi, Index first, Index n,
                      Index m) {
  const Index size = rows.size();
  return {size, positions(rows, size, first, n), positions(cols, size, 0, m),
          optional_vector<double>(lo, size), optional_vector<double>(hi, size)};
}

// Runs body(out) without the GIL on a new vector.
template <class T = double, class Body>
py::array_t<T> fill(Index size, Body body) {
  py::array_t<T> result(size);
  T* out = result.mutable_data();
  without_gil([&] { body(out); });
  return result;
}

}  // namespace ivmf
