// Blanks under a detection curve, for Python.
#include "algorithms/detection.h"

#include <tuple>

#include "base/threads.h"
#include "bindings/cells.h"

namespace ivmf {
namespace {

// The rows' and the columns' factors, and then their shares of the noise.
using Expected = const std::tuple<Array, Array, Array, Array>&;

Blanks blanks_of(Array starts, Array cols, Expected expected, Array thresholds,
                 DetectionCurve curve) {
  const auto& [p, q, row_noise, col_noise] = expected;
  const Index n = p.shape(0), m = q.shape(0), width = p.shape(1);
  require(width > 0, "a factor needs a column of biases");
  return {.rows = n,
          .starts = run_starts(starts, n, cols.size()),
          .cols = positions(cols, cols.size(), 0, m),
          .row_factors = contiguous<const double>(p, {n, width}),
          .col_factors = contiguous<const double>(q, {m, width}),
          .rank = width - 1,
          .row_noise = contiguous<const double>(row_noise, {n}),
          .col_noise = contiguous<const double>(col_noise, {m}),
          .thresholds = contiguous<const double>(thresholds, {n}),
          .curve = curve};
}

py::array_t<double> draw(Array starts, Array cols, Expected expected, Array thresholds,
                         double slope, double share, std::uint64_t seed,
                         std::pair<Index, Index> first, bool one_row, int threads, Optional last) {
  const Blanks blanks = blanks_of(starts, cols, expected, thresholds, {slope, share});
  const double* values = optional_vector<double>(last, cols.size());
  return fill(cols.size(), [&](double* out) {
    draw_blanks(blanks, {seed, first.first, first.second, one_row}, values, out,
                checked_threads(threads));
  });
}

// Returns, for each row, its sums of scores and then the rows of their products.
py::array score(Array starts, Array cols, Expected expected, Array thresholds, double slope,
                double share, Array value_starts, Array values, int threads) {
  constexpr Index kCount = CurveScores::kParameters;
  const Blanks blanks = blanks_of(starts, cols, expected, thresholds, {slope, share});
  const Index* runs = run_starts(value_starts, blanks.rows, values.size());
  const double* detected = contiguous<const double>(values, {values.size()});
  const auto write = [&](double* out) {
    score_curve(blanks, runs, detected, reinterpret_cast<CurveScores*>(out),
                checked_threads(threads));
  };
  return fill(blanks.rows * (kCount + 1) * kCount, write)
      .reshape({blanks.rows, kCount + 1, kCount});
}

// `margins` and `spreads` are cells x draws, and each draw has a level.
void given_blank(Array margins, Array spreads, Array levels, double slope, double share,
                 int threads) {
  const Index size = margins.shape(0), count = levels.size();
  double* centres = contiguous<double>(margins, {size, count});
  double* deviations = contiguous<double>(spreads, {size, count});
  const double* level = contiguous<const double>(levels, {count});
  const auto kernel = kernels().detection.given_blank;
  const int team = team_size(checked_threads(threads), 20.0 * size * count);
  without_gil([&] {
    share_out(size, team, [&](Index first, Index end) {
      for (Index c = first; c < end; ++c)
        kernel({slope, share}, centres + c * count, deviations + c * count, level, count);
    });
  });
}

}  // namespace

void bind_detection(py::module_& module) {
  module.def("draw_blanks", draw, "starts"_a, "cols"_a, "expected"_a, "thresholds"_a, "slope"_a,
             "share"_a, "seed"_a, "first"_a, "one_row"_a, "threads"_a, "last"_a = py::none());
  module.def("score_curve", score, "starts"_a, "cols"_a, "expected"_a, "thresholds"_a, "slope"_a,
             "share"_a, "value_starts"_a, "values"_a, "threads"_a);
  module.def("given_blank", given_blank, "margins"_a, "spreads"_a, "levels"_a, "slope"_a, "share"_a,
             "threads"_a);
}

}  // namespace ivmf
