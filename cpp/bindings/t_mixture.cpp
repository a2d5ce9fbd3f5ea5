// The mixture of multivariate t, for Python. Draws and chains are dicts of arrays.
#include "algorithms/t_mixture.h"

#include "bindings/cells.h"

namespace ivmf {
namespace {

using Dicts = const std::vector<py::dict>&;

Table table_of(Array lo, Array hi, Array covariates, int witnesses) {
  const Index rows = lo.shape(0), cols = lo.shape(1), terms = covariates.shape(1);
  require(cols > 0 && rows <= INT32_MAX, "wrong shape");
  return {rows,
          cols,
          terms,
          contiguous<const double>(lo, {rows, cols}),
          contiguous<const double>(hi, {rows, cols}),
          contiguous<const double>(covariates, {rows, terms}),
          static_cast<Witnesses>(witnesses)};
}

// With kWritten unset, the caller promises to read only.
template <class T, bool kWritten = true>
T* field(const py::dict& arrays, const char* name, std::initializer_list<Index> shape) {
  require(py::isinstance<py::array>(arrays[name]), "expected an array");
  using Element = std::conditional_t<kWritten, T, const T>;
  return const_cast<T*>(contiguous<Element>(arrays[name].cast<py::array>(), shape));
}

template <bool kWritten>
Components components_of(const py::dict& arrays, const Table& table) {
  const auto lanes = [&](const char* name, Index count) {
    return reinterpret_cast<Lanes*>(field<double, kWritten>(arrays, name, {count, kComponents}));
  };
  return {lanes("means", table.cols), lanes("precisions", triangle(table.cols)),
          lanes("log_weights", 1), field<double, kWritten>(arrays, "freedom", {1}),
          field<double, kWritten>(arrays, "effects", {table.terms, table.cols})};
}

void sweep_chains(Array lo, Array hi, Array covariates, int witnesses, Array groups, Array rounding,
                  Dicts chains, const std::vector<std::uint64_t>& seeds, Index number, bool warming,
                  int threads) {
  const Table table = table_of(lo, hi, covariates, witnesses);
  const Index n = table.rows, p = table.cols;
  require(!chains.empty() && seeds.size() == chains.size(), "each chain needs a seed");
  const Index group_count = chains[0]["effect_precisions"].cast<py::array>().shape(0);
  const MixtureSweep sweep{table,
                           contiguous<const double>(rounding, {p}),
                           positions(groups, table.terms, 0, group_count),
                           group_count,
                           number,
                           warming};
  std::vector<MixtureChain> views;
  for (const py::dict& chain : chains) {
    const RowState rows{field<double>(chain, "values", {n, p}),
                        field<bool>(chain, "outlier", {n, p}),
                        field<std::uint8_t>(chain, "component", {n})};
    const auto valid = [](int k) { return k < kComponents; };
    require(std::all_of(rows.component, rows.component + n, valid), "a component is out of range");
    views.push_back({components_of<true>(chain, table), rows,
                     reinterpret_cast<Shrinkage*>(field<double>(chain, "shrinkage", {3})),
                     field<double>(chain, "centre", {p}), field<double>(chain, "diagonal", {p}),
                     field<double>(chain, "effect_precisions", {group_count, p}),
                     seeds[views.size()]});
  }
  without_gil([&] { sweep_mixture(sweep, views, checked_threads(threads)); });
}

// The draws of the parameters, and room for the normals of a table's hidden cells under each.
struct Following {
  std::vector<Components> draws;
  py::array_t<float> centres, spreads;
  HiddenNormals normals;
  Index intervals = 0;

  Following(const Table& table, Dicts dicts) {
    for (const py::dict& draw : dicts) draws.push_back(components_of<false>(draw, table));
    Index hidden = 0;
    for (Index c = 0; c < table.rows * table.cols; ++c) {
      const Evidence cell{table.lo[c], table.hi[c]};
      hidden += !cell.is_exact(), intervals += cell.is_interval();
    }
    centres = py::array_t<float>({hidden, std::ssize(draws)});
    spreads = py::array_t<float>({hidden, std::ssize(draws)});
    normals = {centres.mutable_data(), spreads.mutable_data()};
  }
};

py::tuple condition(Array lo, Array hi, Array covariates, int witnesses, Dicts draws,
                    std::uint64_t seed, int threads) {
  const Table table = table_of(lo, hi, covariates, witnesses);
  const Following out(table, draws);
  without_gil([&] {
    condition_rows(table, out.draws, seed, out.normals, checked_threads(threads), SignalPoll());
  });
  return py::make_tuple(out.centres, out.spreads);
}

py::tuple draw(Array lo, Array hi, Array covariates, int witnesses, Dicts draws, Optional restarts,
               Index steps, std::uint64_t seed, int threads) {
  const Table table = table_of(lo, hi, covariates, witnesses);
  const Following out(table, draws);
  const float* kept =
      restarts ? contiguous<const float>(*restarts, {std::ssize(draws), out.intervals}) : nullptr;
  py::array values = fill(out.centres.size(), [&](double* to) {
    draw_rows(table, out.draws, kept, steps, seed, out.normals, to, checked_threads(threads),
              SignalPoll());
  });
  return py::make_tuple(values.reshape({out.centres.shape(0), out.centres.shape(1)}), out.centres,
                        out.spreads);
}

}  // namespace

void bind_t_mixture(py::module_& module) {
  module.attr("mixture_components") = kComponents;
  module.def("sweep_mixture", sweep_chains, "lo"_a, "hi"_a, "covariates"_a, "witnesses"_a,
             "groups"_a, "rounding"_a, "chains"_a, "seeds"_a, "number"_a, "warming"_a, "threads"_a);
  module.def("condition_rows", condition, "lo"_a, "hi"_a, "covariates"_a, "witnesses"_a, "draws"_a,
             "seed"_a, "threads"_a);
  module.def("draw_rows", draw, "lo"_a, "hi"_a, "covariates"_a, "witnesses"_a, "draws"_a,
             "restarts"_a, "steps"_a, "seed"_a, "threads"_a);
}

}  // namespace ivmf
