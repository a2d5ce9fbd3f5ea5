#include "algorithms/detection.h"

#include <algorithm>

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

}  // namespace

void draw_blanks(const Blanks& blanks, BlankStreams streams, double* out, int threads) {
  const DetectionKernels kernel = kernels().detection;
  for_each_row(blanks.rows, blanks.starts[blanks.rows], threads, [&](Index row) {
    const std::uint64_t key = streams.one_row ? 0 : streams.first_row + row;
    for_each_run(blanks, row, [&](Index first, Index count, double* margins, double* spreads) {
      double latent[kRun], noise[kRun];
      for (Index c = 0; c < count; ++c) {
        Random random(streams.seed, key << 32 | (streams.first_col + blanks.cols[first + c]));
        latent[c] = random.uniform(), noise[c] = random.uniform();
      }
      kernel.given_blank(blanks.curve, margins, spreads, latent, count);
      kernel.add_noise(margins, spreads, noise, count);
      for (Index c = 0; c < count; ++c) out[first + c] = blanks.thresholds[row] + margins[c];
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
