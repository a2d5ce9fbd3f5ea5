// Numbering the fields of delimited text, for Python.
#include <pybind11/stl.h>

#include <functional>
#include <vector>

#include "algorithms/fields.h"
#include "bindings/arrays.h"

namespace ivmf {
namespace {

// Returns (codes, distinct) for each of the `positions`, or None if the lines are not plain.
py::object number_columns(const py::bytes& data, std::size_t start, std::size_t stop,
                          char delimiter, Index width, const std::vector<Index>& positions) {
  require(
      width > 0 && std::ranges::adjacent_find(positions, std::greater_equal()) == positions.end(),
      "the positions must ascend");
  require(positions.empty() || (positions.front() >= 0 && positions.back() < width),
          "a position is out of range");
  const auto text = std::string_view(data).substr(0, stop).substr(start);
  const Index lines = positions.empty() ? 0 : without_gil([&] { return count_lines(text); });
  require(lines <= INT32_MAX, "too many lines");

  std::vector<py::array_t<std::int32_t>> codes;
  std::vector<FieldColumn> columns;
  for (const Index position : positions) {
    columns.push_back({position, codes.emplace_back(lines).mutable_data()});
  }
  if (!without_gil([&] { return number_fields(text, delimiter, width, columns); })) {
    return py::none();
  }
  py::list result;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    result.append(py::make_tuple(codes[c], py::bytes(columns[c].distinct)));
  }
  return result;
}

}  // namespace

void bind_text(py::module_& module) {
  module.def("number_fields", number_columns, "data"_a, "start"_a, "stop"_a, "delimiter"_a,
             "width"_a, "positions"_a);
}

}  // namespace ivmf
