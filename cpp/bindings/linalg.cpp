// Interval arithmetic and the assignment solver, for Python.
#include <functional>

#include "algorithms/assignment.h"
#include "algorithms/elementwise.h"
#include "algorithms/product.h"
#include "algorithms/survey.h"
#include "bindings/arrays.h"

namespace ivmf {
namespace {

// Binds name(a_lo, a_hi, b_lo, b_hi, threads) -> (lo, hi). `check` vets the operands' shapes.
template <class Check, class Operation>
void bind_operator(py::module_& module, const char* name, Check check, Operation operation) {
  const auto call = [=](Array a_lo, Array a_hi, Array b_lo, Array b_hi, int threads) {
    return with_precision(a_lo, [&]<class T>(T) -> py::tuple {
      const auto a = view<const T>(a_lo, a_hi), b = view<const T>(b_lo, b_hi);
      require(check(a, b), "the operands' shapes do not match");
      const py::array_t<T> lo({a.rows(), b.cols()}), hi({a.rows(), b.cols()});
      const auto out = view<T>(lo, hi);
      without_gil([&] { operation(a, b, out, checked_threads(threads)); });
      return py::make_tuple(lo, hi);
    });
  };
  module.def(name, call, "a_lo"_a, "a_hi"_a, "b_lo"_a, "b_hi"_a, "threads"_a);
}

template <class Operation>
void bind_elementwise(py::module_& module, const char* name, Operation operation) {
  bind_operator(
      module, name, [](auto a, auto b) { return a.rows() == b.rows() && a.cols() == b.cols(); },
      [=](auto a, auto b, auto out, int threads) { elementwise(a, b, out, operation, threads); });
}

Survey survey_cells(Array lo, Array hi, int threads) {
  return with_precision(lo, [&]<class T>(T) {
    const auto x = view<const T>(lo, hi);
    return without_gil([&] { return survey(x, checked_threads(threads)); });
  });
}

py::array_t<double> squared_norms(Array lo, Array hi, Array fitted_lo, Array fitted_hi) {
  const Index size = lo.size();
  const auto cells = [size](Array end) { return contiguous<const double>(end, {size}); };
  const double* ends[] = {cells(lo), cells(hi), cells(fitted_lo), cells(fitted_hi)};
  py::array_t<double> result({2, 2});
  double* out = result.mutable_data();
  without_gil([&] { kernels().squared_norms(ends[0], ends[1], ends[2], ends[3], size, out); });
  return result;
}

py::object assign_rows(Array costs) {
  require(costs.ndim() == 2 && costs.shape(0) <= costs.shape(1), "expected a wide matrix");
  const Index rows = costs.shape(0), cols = costs.shape(1);
  const double* data = contiguous<const double>(costs, {rows, cols});
  py::array_t<Index> col_of_row(rows);
  Index* out = col_of_row.mutable_data();
  if (!without_gil([&] { return assign(data, rows, cols, out); })) return py::none();
  return col_of_row;
}

}  // namespace

void bind_linalg(py::module_& module) {
  py::class_<Survey>(module, "Survey")
      .def_readonly("valid", &Survey::valid)
      .def_readonly("finite", &Survey::finite)
      .def_readonly("point", &Survey::point)
      .def_readonly("non_negative", &Survey::non_negative);
  module.def("survey", survey_cells, "lo"_a, "hi"_a, "threads"_a);
  bind_elementwise(module, "add", std::plus<>());
  bind_elementwise(module, "subtract", std::minus<>());
  bind_elementwise(module, "multiply", std::multiplies<>());
  bind_operator(
      module, "matmul", [](auto a, auto b) { return a.cols() == b.rows(); },
      [](auto a, auto b, auto out, int threads) { product(a, b, out, threads); });
  module.def("squared_norms", squared_norms, "lo"_a, "hi"_a, "fitted_lo"_a, "fitted_hi"_a);
  module.def("assign", assign_rows, "costs"_a);
}

}  // namespace ivmf
