// SGD epochs, row solves and predictions, for Python.
#include "algorithms/best.h"
#include "algorithms/predict.h"
#include "algorithms/row_solve.h"
#include "algorithms/sgd.h"
#include "base/random.h"
#include "bindings/cells.h"
#include "bindings/communicator.h"

namespace ivmf {
namespace {

void bind_sgd(py::module_& module) {
  const auto lay_out = [](Array rows, Array cols, Index cells) {
    const auto counts = [](Array array) {
      const std::span found(contiguous<const Index>(array, {array.size()}), array.size());
      require(std::ranges::all_of(found, [](Index n) { return 0 <= n && n <= INT32_MAX; }),
              "a count is out of range");
      return found;
    };
    return SgdLayout(counts(rows), counts(cols), std::max<Index>(cells, 0));
  };
  const auto make = [](Array rows, Array cols, Array lo, Array hi, Optional keep, double centre,
                       const SgdLayout& layout, Index first, Index end, std::uint64_t seed,
                       int threads) {
    require(0 <= first && first <= end && end <= layout.side, "the bands are not the grid's");
    const Index n = layout.row_start(end) - layout.row_start(first);
    const Cells cells = cells_of(rows, cols, lo, hi, 0, n, layout.col_bands.size());
    const bool* kept = optional_vector<bool>(keep, cells.size);
    return without_gil([&] {
      return SgdGrid(cells, kept, centre, layout, first, end, seed, checked_threads(threads));
    });
  };
  const auto run_epoch = [](const SgdGrid& grid, bool both_ends, Array p, Array p_lines, Array q,
                            Array q_lines, bool capped, std::uint64_t seed, int threads,
                            py::object prepare) {
    const Index width = p.shape(1);
    require(width > 0 && width % kSgdPadding == 0, "the factors are not padded");
    const auto factor = [&](Array rows, Array lines, Index count) {
      constexpr Index fields = sizeof(SgdLine) / sizeof(float);
      return SgdFactor{contiguous<float>(rows, {count, width}),
                       reinterpret_cast<SgdLine*>(contiguous<float>(lines, {count, fields}))};
    };
    const SgdFactor left = factor(p, p_lines, grid.rows());
    const SgdFactor right = factor(q, q_lines, grid.cols() * (1 + both_ends));
    const auto before_round = [&, poll = SignalPoll()](Index diagonal) mutable {
      if (prepare.is_none()) return poll();
      const py::gil_scoped_acquire acquire;
      prepare(diagonal);
    };
    without_gil([&] {
      grid.run_epoch(both_ends ? kBothEnds : kDistance, left, right, width, capped, seed,
                     checked_threads(threads), before_round);
    });
  };
  module.attr("sgd_padding") = kSgdPadding;
  py::class_<SgdLayout>(module, "SgdLayout")
      .def(py::init(lay_out), "row_counts"_a, "col_counts"_a, "cells"_a)
      .def_readonly("side", &SgdLayout::side)
      .def("row_start", &SgdLayout::row_start, "band"_a)
      .def("col_start", &SgdLayout::col_start, "band"_a);
  py::class_<SgdGrid>(module, "SgdGrid")
      .def(py::init(make), "rows"_a, "cols"_a, "lo"_a, "hi"_a, "keep"_a, "centre"_a, "layout"_a,
           "first_band"_a, "end_band"_a, "seed"_a, "threads"_a)
      .def("run_epoch", run_epoch, "both_ends"_a, "p"_a, "p_lines"_a, "q"_a, "q_lines"_a,
           "capped"_a, "seed"_a, "threads"_a, "prepare"_a);
}

// Runs update(sweep), and returns its number for each line of `own`.
template <class Update>
py::array_t<double> half_sweep(const Lines& lines, Array own, Array other, bool biases,
                               Array precision, Array mean, double relaxation, int threads,
                               Update update, py::handle group = py::none()) {
  const Index count = own.shape(0), width = own.shape(1), length = other.shape(0);
  require(width > 0, "a factor needs a column of biases");
  require(lines.count() == count && lines.length() == length, "a factor has the wrong shape");
  const std::optional<Ranks> ranks = ranks_of(group);
  const Poll poll = SignalPoll();
  HalfSweep sweep{.lines = lines,
                  .own = contiguous<double>(own, {count, width}),
                  .other = contiguous<const double>(other, {length, width}),
                  .length = length,
                  .rank = width - 1,
                  .biases = biases,
                  .precision = contiguous<const double>(precision, {width}),
                  .mean = contiguous<const double>(mean, {width}),
                  .relaxation = relaxation,
                  .out = nullptr,
                  .threads = checked_threads(threads),
                  .poll = poll,
                  .ranks = ranks ? &*ranks : nullptr};
  return fill(count, [&](double* out) {
    sweep.out = out;
    update(sweep);
  });
}

void bind_lines(py::module_& module) {
  const auto make = [](Array lines, Array others, Array lo, Array hi, Optional keep, Index count,
                       Index length, int threads) {
    const Cells cells = cells_of(lines, others, lo, hi, 0, count, length);
    const bool* kept = optional_vector<bool>(keep, cells.size);
    return without_gil([&] { return Lines(cells, kept, count, length, checked_threads(threads)); });
  };
  const auto solve = [](const Lines& lines, Array own, Array other, bool biases, Array precision,
                        Array mean, double relaxation, int steps, int threads, py::object group) {
    require(steps > 0, "steps must be positive");
    return half_sweep(
        lines, own, other, biases, precision, mean, relaxation, threads,
        [&](const HalfSweep& sweep) { solve_lines(sweep, steps); }, group);
  };
  const auto draw = [](const Lines& lines, Array own, Array other, Array precision, Array mean,
                       double relaxation, double shape, Array own_noise, Array other_noise,
                       const std::vector<std::pair<double, std::uint64_t>>& levels_and_seeds,
                       bool one_stream, int threads, double suspect, Index pinned,
                       Optional own_priors, Index first, py::object group, double plausible,
                       Index full) {
    require(0 <= pinned && pinned < own.shape(1), "too many numbers are pinned");
    require(shape >= 1, "the shape must be at least 1");
    require(!levels_and_seeds.empty(), "there must be a step");
    std::vector<GibbsStep> steps;
    for (const auto& [level, seed] : levels_and_seeds) steps.push_back({level, seed});
    const LinePriors priors{
        pinned, own_priors ? contiguous<const double>(*own_priors, {own.shape(0), 2, own.shape(1)})
                           : nullptr};
    const Noise noise{shape, contiguous<double>(own_noise, {own.shape(0)}),
                      contiguous<const double>(other_noise, {other.shape(0)}), suspect, plausible};
    return half_sweep(
        lines, own, other, true, precision, mean, relaxation, threads,
        [&](const HalfSweep& sweep) {
          draw_lines(sweep, noise, priors, {first, one_stream}, steps, full);
        },
        group);
  };
  const auto overwrite = [](Lines& self, Array lines, Array values) {
    const Index size = lines.size();
    self.overwrite_last(positions(lines, size, 0, self.count()),
                        contiguous<const double>(values, {size}), size);
  };
  py::class_<Lines>(module, "Lines")
      .def(py::init(make), "lines"_a, "others"_a, "lo"_a, "hi"_a, "keep"_a, "count"_a, "length"_a,
           "threads"_a)
      .def("overwrite_last", overwrite, "lines"_a, "values"_a);
  module.def("solve_lines", solve, "lines"_a, "own"_a, "other"_a, "biases"_a, "precision"_a,
             "mean"_a, "relaxation"_a, "steps"_a, "threads"_a, "group"_a = py::none());
  module.def("draw_lines", draw, "lines"_a, "own"_a, "other"_a, "precision"_a, "mean"_a,
             "relaxation"_a, "shape"_a, "own_noise"_a, "other_noise"_a, "steps"_a, "one_stream"_a,
             "threads"_a, "suspect"_a = double{INFINITY}, "pinned"_a = 0,
             "own_priors"_a = py::none(), "first"_a = 0, "group"_a = py::none(),
             "plausible"_a = 0.0, "full"_a = 0);
}

py::array_t<double> predict_cells(Array p, Array q, Array rows, Array cols, int threads) {
  const Index n = p.shape(0), m = q.shape(0), width = p.shape(1);
  require(width > 0, "a factor needs a column of biases");
  const Cells cells = cells_of(rows, cols, {}, {}, 0, n, m);
  return with_precision(p, [&]<class T>(T) {
    const T *left = contiguous<const T>(p, {n, width}), *right = contiguous<const T>(q, {m, width});
    return fill(cells.size, [&](double* out) {
      predict(left, right, width - 1, cells, out, checked_threads(threads), SignalPoll());
    });
  });
}

void clamp_cells(Array matrix, Array rows, Array cols, Array lo, Array hi) {
  const Index n = matrix.shape(0), m = matrix.shape(1);
  const Cells cells = cells_of(rows, cols, lo, hi, 0, n, m);
  double* entries = contiguous<double>(matrix, {n, m});
  without_gil([&] { clamp_entries(cells, entries, m); });
}

py::array_t<std::int32_t> best_of_rows(Array scores, Array starts, Array cols, Index count,
                                       int threads) {
  const Index rows = scores.shape(0), length = scores.shape(1);
  require(count > 0 && length <= INT32_MAX, "the count must be positive, and a row addressable");
  const Barred barred{run_starts(starts, rows, cols.size()),
                      positions(cols, cols.size(), 0, length)};
  py::array_t<std::int32_t> found({rows, count});
  with_precision(scores, [&, out = found.mutable_data()]<class T>(T) {
    T* all = contiguous<T>(scores, {rows, length});
    without_gil([&] { best(all, rows, length, barred, count, out, checked_threads(threads)); });
  });
  return found;
}

Draws draws_of(Array p, Array q) {
  const Index count = p.shape(1), width = p.shape(2);
  require(count > 0 && width >= 2, "the draws are too small");
  return {contiguous<const float>(p, {p.shape(0), count, width}),
          contiguous<const float>(q, {q.shape(0), count, width}), count, width};
}

py::array_t<double> cell_means(Array p, Array q, Array rows, Array cols, int threads) {
  const Draws draws = draws_of(p, q);
  const Cells cells = cells_of(rows, cols, {}, {}, 0, p.shape(0), q.shape(0));
  return fill(cells.size, [&](double* out) {
    mean_values(draws, cells, out, checked_threads(threads), SignalPoll());
  });
}

py::tuple cell_normals(Array p, Array q, Array rows, Array cols, int threads) {
  const Draws draws = draws_of(p, q);
  const Cells cells = cells_of(rows, cols, {}, {}, 0, p.shape(0), q.shape(0));
  py::array_t<double> centres({cells.size, draws.count}), spreads({cells.size, draws.count});
  double *to_centres = centres.mutable_data(), *to_spreads = spreads.mutable_data();
  without_gil([&] {
    list_normals(draws, cells, to_centres, to_spreads, checked_threads(threads), SignalPoll());
  });
  return py::make_tuple(centres, spreads);
}

Normals normals_of(Array centres, Array spreads, Array lo, Array hi) {
  const Index size = centres.shape(0), count = centres.shape(1);
  require(count > 0, "a cell needs a draw");
  return {size,
          count,
          contiguous<const double>(centres, {size, count}),
          contiguous<const double>(spreads, {size, count}),
          contiguous<const double>(lo, {size}),
          contiguous<const double>(hi, {size})};
}

py::array_t<double> posterior_mean(Array centres, Array spreads, Array lo, Array hi, int threads) {
  const Normals normals = normals_of(centres, spreads, lo, hi);
  return fill(normals.size, [&](double* out) {
    summarise(normals, checked_threads(threads), SignalPoll(),
              [&](Index c, const CellPosterior& cell) { out[c] = cell.mean(); });
  });
}

// The low and the high edges of the cells, their columns, and each column's factor in each draw.
using Stretches = const std::tuple<Array, Array, Array>&;

// Returns answer(posterior, place) for each place in an array of `count` x cells.
template <class Answer>
py::array ask(Normals normals, Stretches stretches, Index count, int threads, Answer answer) {
  const auto& [edges, cols, factors] = stretches;
  const Index size = normals.size;
  normals.edges = contiguous<const double>(edges, {2, size});
  normals.factors = contiguous<const double>(factors, {factors.shape(0), normals.count});
  normals.cols = positions(cols, size, 0, factors.shape(0));
  const auto write = [&](double* out) {
    summarise(normals, checked_threads(threads), SignalPoll(),
              [&](Index c, const CellPosterior& cell) {
                for (Index at = c; at < count * size; at += size) out[at] = answer(cell, at);
              });
  };
  return fill(count * size, write).reshape({count, size});
}

// `deviations` are the standard normal's quantiles at the levels, which are some x cells.
py::array posterior_quantiles(Array centres, Array spreads, Array lo, Array hi, Stretches stretches,
                              Array levels, Array deviations, int threads) {
  const Normals normals = normals_of(centres, spreads, lo, hi);
  const Index count = levels.shape(0);
  const double* level = contiguous<const double>(levels, {count, normals.size});
  const double* z = contiguous<const double>(deviations, {count, normals.size});
  return ask(normals, stretches, count, threads,
             [&](const CellPosterior& cell, Index at) { return cell.quantile(level[at], z[at]); });
}

py::array posterior_above(Array centres, Array spreads, Array lo, Array hi, Stretches stretches,
                          Array thresholds, int threads) {
  const Normals normals = normals_of(centres, spreads, lo, hi);
  const Index count = thresholds.shape(0);
  const double* x = contiguous<const double>(thresholds, {count, normals.size});
  return ask(normals, stretches, count, threads,
             [&](const CellPosterior& cell, Index at) { return cell.above(x[at]); });
}

py::array_t<double> truncated_normals(Array lo, Array hi, std::uint64_t seed) {
  const Index size = lo.size();
  const double *a = contiguous<const double>(lo, {size}), *b = contiguous<const double>(hi, {size});
  return fill(size, [&](double* out) {
    Random random(seed, 0);
    for (Index c = 0; c < size; ++c) out[c] = random.truncated_normal(a[c], b[c]);
  });
}

}  // namespace

void bind_completion(py::module_& module) {
  bind_sgd(module);
  bind_lines(module);
  module.def("predict", predict_cells, "p"_a, "q"_a, "rows"_a, "cols"_a, "threads"_a);
  module.def("clamp", clamp_cells, "matrix"_a, "rows"_a, "cols"_a, "lo"_a, "hi"_a);
  module.def("best", best_of_rows, "scores"_a, "starts"_a, "cols"_a, "count"_a, "threads"_a);
  module.def("cell_means", cell_means, "p"_a, "q"_a, "rows"_a, "cols"_a, "threads"_a);
  module.def("cell_normals", cell_normals, "p"_a, "q"_a, "rows"_a, "cols"_a, "threads"_a);
  module.def("posterior_mean", posterior_mean, "centres"_a, "spreads"_a, "lo"_a, "hi"_a,
             "threads"_a);
  module.def("posterior_quantiles", posterior_quantiles, "centres"_a, "spreads"_a, "lo"_a, "hi"_a,
             "stretches"_a, "levels"_a, "deviations"_a, "threads"_a);
  module.def("posterior_above", posterior_above, "centres"_a, "spreads"_a, "lo"_a, "hi"_a,
             "stretches"_a, "thresholds"_a, "threads"_a);
  module.def("truncated_normals", truncated_normals, "lo"_a, "hi"_a, "seed"_a);
}

}  // namespace ivmf
