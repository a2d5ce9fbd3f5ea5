// Reading a DataFrame's storage, for Python. pandas keeps each column of intervals in objects of
// its own, and visiting thousands of those from Python takes far longer than a row's arithmetic.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstring>
#include <vector>

#include "bindings/arrays.h"

namespace ivmf {
namespace {

// Copies a vector, or row `at` of a matrix, if that is `count` doubles.
bool copy_column(const py::object& values, Index at, Index count, double* out) {
  static const py::handle doubles = py::dtype::of<double>().release();
  if (!py::isinstance<py::array>(values)) return false;
  const auto array = py::reinterpret_borrow<py::array>(values);
  const Index last = array.ndim() - 1;
  if (!array.dtype().is(doubles) && !array.dtype().equal(doubles)) return false;
  require(last == 0 || (last == 1 && 0 <= at && at < array.shape(0)), "no such column");
  require(array.shape(last) == count, "wrong shape");
  const char* data = static_cast<const char*>(array.data()) + last * at * array.strides(0);
  const Index stride = array.strides(last);
  for (Index i = 0; i < count; ++i) std::memcpy(out + i, data + i * stride, sizeof(double));
  return true;
}

// Column j is at places[j] in blocks[numbers[j]], and goes to row j of `lo` and `hi`. Returns the
// columns that were left out, because they are not float64 numbers or intervals.
std::vector<Index> read_blocks(const py::tuple& blocks, Array numbers, Array places, Array lo,
                               Array hi) {
  require(lo.ndim() == 2, "expected a matrix");
  const Index m = lo.shape(0), n = lo.shape(1);
  const Index *number = contiguous<const Index>(numbers, {m}),
              *place = contiguous<const Index>(places, {m});
  double *lower = contiguous<double>(lo, {m, n}), *upper = contiguous<double>(hi, {m, n});
  const auto name = [](const char* text) {
    return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(text));
  };
  const py::str values = name("values"), left = name("_left"), right = name("_right");
  std::vector<Index> others;
  for (Index j = 0; j < m; ++j) {
    const py::object cells = py::getattr(blocks[number[j]], values);
    const auto copy = [&](const py::str& end, double* out) {
      return copy_column(
          py::isinstance<py::array>(cells) ? cells : py::getattr(cells, end, py::none()), place[j],
          n, out + j * n);
    };
    if (!copy(left, lower) || !copy(right, upper)) others.push_back(j);
  }
  return others;
}

}  // namespace

void bind_frames(py::module_& module) {
  module.def("read_blocks", read_blocks, "blocks"_a, "numbers"_a, "places"_a, "lo"_a, "hi"_a);
}

}  // namespace ivmf
