#include "algorithms/detection.h"

#include <algorithm>
#include <cmath>

#include "algorithms/predict.h"
#include "base/random.h"
#include "base/threads.h"

namespace ivmf {
namespace {

constexpr Index kRun = 256;
constexpr double kOperationsPerCell = 20;

// Calls visit(first, count, margins, spreads) for each run of a row's blanks.
template <class Visit>
void for_each_run(const Blanks& blanks, Index row, Visit visit) {
  const Index width = blanks.rank + 1, end = blanks.starts[row + 1];
  const double* p = blanks.row_factors + row * width;
  double margins[kRun], spreads[kRun];
  for (Index first = blanks.starts[row]; first < end; first += kRun) {
    const Index count = std::min(kRun, end - first);
    for (Index c = 0; c < count; ++c) {
      const Index col = blanks.cols[first + c];
      margins[c] = cell_value(p, blanks.col_factors + col * width, blanks.rank);
      margins[c] -= blanks.thresholds[row];
      spreads[c] = blanks.row_noise[row] * blanks.col_noise[col];
    }
    visit(first, count, margins, spreads);
  }
}

template <class Visit>
void for_each_row(Index rows, Index cells, int threads, Visit visit) {
  share_out(rows, team_size(threads, kOperationsPerCell * cells), [&](Index first, Index end) {
    for (Index row = first; row < end; ++row) visit(row);
  });
}

// Some of a run's blanks, with two uniform numbers for each.
struct Group {
  Index count = 0, places[kRun];
  double margins[kRun], spreads[kRun], first[kRun], second[kRun];

  void add(Index place, double margin, double spread, Random random) {
    places[count] = place, margins[count] = margin, spreads[count] = spread;
    first[count] = random.uniform(), second[count] = random.uniform();
    ++count;
  }

  void write(const double* found, double threshold, double* out) const {
    for (Index c = 0; c < count; ++c) out[places[c]] = threshold + found[c];
  }
};

// Whether a blank is expected over half a deviation under its threshold, the curve's included. Most
// of its reflections are then faint too.
bool is_deep(DetectionCurve curve, double margin, double spread) {
  const double depth = -2 * curve.slope * margin, width = curve.slope * spread;
  return depth * std::abs(depth) > 1 + width * width;
}

}  // namespace

void draw_blanks(const Blanks& blanks, BlankStreams streams, const double* last, double* out,
                 int threads) {
  const DetectionKernels kernel = kernels().detection;
  for_each_row(blanks.rows, blanks.starts[blanks.rows], threads, [&](Index row) {
    const std::uint64_t key = streams.one_row ? 0 : streams.first_row + row;
    const double threshold = blanks.thresholds[row];
    for_each_run(blanks, row, [&](Index first, Index count, double* margins, double* spreads) {
      Group groups[2];
      for (Index c = 0; c < count; ++c) {
        const Random random(streams.seed, key << 32 | (streams.first_col + blanks.cols[first + c]));
        groups[last && is_deep(blanks.curve, margins[c], spreads[c])].add(first + c, margins[c],
                                                                          spreads[c], random);
      }
      auto& [fresh, deep] = groups;
      kernel.given_blank(blanks.curve, fresh.margins, fresh.spreads, fresh.first, fresh.count);
      kernel.add_noise(fresh.margins, fresh.spreads, fresh.second, fresh.count);
      fresh.write(fresh.margins, threshold, out);

      for (Index c = 0; c < deep.count; ++c) margins[c] = last[deep.places[c]] - threshold;
      kernel.reflect(blanks.curve, margins, deep.margins, deep.spreads, deep.first, deep.second,
                     deep.count);
      deep.write(margins, threshold, out);
    });
  });
}

void score_curve(const Blanks& blanks, const Index* starts, const double* values, CurveScores* out,
                 int threads) {
  const DetectionKernels kernel = kernels().detection;
  const Index cells = blanks.starts[blanks.rows] + starts[blanks.rows];
  for_each_row(blanks.rows, cells, threads, [&](Index row) {
    out[row] = {};
    kernel.score_detected(blanks.curve, blanks.thresholds[row], values + starts[row],
                          starts[row + 1] - starts[row], out[row]);
    for_each_run(blanks, row, [&](Index, Index count, double* margins, double* spreads) {
      kernel.score_blank(blanks.curve, margins, spreads, count, out[row]);
    });
  });
}

}  // namespace ivmf
