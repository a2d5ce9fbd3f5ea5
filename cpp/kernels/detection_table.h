// The part of the kernels' contract about blanks under a detection curve. Like table.h, it holds
// plain data only. ivmf/completion/detection.py describes the model.
#pragma once

#include "base/view.h"

namespace ivmf {

// A value that lies `margin` over its row's threshold is blank with the chance
//
//   share + (1 - share) Φ(-slope margin)
struct DetectionCurve {
  double slope;
  double share;  // of the values, which are blank whatever their size. It must be positive.
};

// A cell's score is the gradient of its log likelihood in the threshold, the log of the slope and
// the logit of the share. These are the sums of cells' scores, and of their outer products.
struct CurveScores {
  static constexpr int kParameters = 3;
  double sums[kParameters], products[kParameters][kParameters];
};

struct DetectionKernels {
  // Changes normal distributions of margins, in place, to what they are given that the value is
  // blank, and that its probit's latent variable lies at the quantile `levels`.
  void (*given_blank)(DetectionCurve curve, double* margins, double* spreads, const double* levels,
                      Index count);
  // Adds `spreads` times the standard normal's quantiles at the `levels` to the `values`.
  void (*add_noise)(double* values, const double* spreads, const double* levels, Index count);
  // Takes a Metropolis step from the blanks' `margins`, in place. The proposal is an overrelaxed
  // move in their normal distributions, with its noise at the `levels`, and the `tests` are
  // uniform.
  void (*reflect)(DetectionCurve curve, double* margins, const double* centres,
                  const double* spreads, const double* levels, const double* tests, Index count);
  void (*score_detected)(DetectionCurve curve, double threshold, const double* values, Index count,
                         CurveScores& scores);
  // The margins are normal, and are integrated out.
  void (*score_blank)(DetectionCurve curve, const double* margins, const double* spreads,
                      Index count, CurveScores& scores);
};

}  // namespace ivmf
