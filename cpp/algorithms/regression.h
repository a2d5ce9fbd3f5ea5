// A censored linear regression for each column of a table, with likelihood-ratio tests and
// profile-likelihood limits. kernels/regression_table.h states the model and its parameters.
#pragma once

#include "base/threads.h"

namespace ivmf {

// The columns share a design. Their values are standardised, and each is a row of these arrays.
struct Regressions {
  Index columns, samples, regressors;
  const double *lo, *hi;    // column x sample
  const double* basis;      // sample x regressor: orthonormal, and spanning the design
  const double* covariate;  // column x sample, or null: one more regressor, of each column's own

  // A blank lies under a limit that is normal about its `hi`, with its column's `blur`.
  const bool* blank;  // column x sample
  const double* blur;

  Index subjects;       // 0 if the samples are independent
  const Index* starts;  // where each subject's samples begin, and where the last ends

  // By column, a scaled inverse chi-squared prior on σ². With 0 degrees of freedom it is flat.
  const double *prior_df, *prior_variance;
  double least_sigma;  // σ stays about this large, even where the fit is perfect

  Index coefficients() const { return regressors + (covariate != nullptr); }
  Index parameters() const { return coefficients() + 2; }  // γ, then h, then λ
};

// Hypothesis k says that the contrasts from starts[k] up to starts[k + 1] are all 0.
struct Hypotheses {
  Index count;
  const Index* starts;
  const double* contrasts;  // contrast x coefficient, orthonormal within a hypothesis
};

// All of these are NaN for a column that cannot be fitted.
struct ColumnFit {
  double sigma, sigma_df;
  double total, total_df;  // sqrt(σ² + τ²)
};

struct HypothesisFit {
  double rank;      // how many of its contrasts the column's known cells can estimate
  double deviance;  // twice the log of the likelihood ratio
  double df;        // Satterthwaite's, for the contrast with the fewest
  // The rest are about the last contrast.
  double estimate, variance;
  double covariance;  // with the logarithm of ColumnFit::total
};

// Writes each column's parameters, its fit, and a row of the hypotheses' fits.
void fit_regressions(const Regressions& table, const Hypotheses& hypotheses, double* parameters,
                     ColumnFit* fits, HypothesisFit* tests, int threads, const Poll& poll);

// What to solve for: the value of a contrast at which sqrt(df (exp(deviance / df) - 1)) is |t|, on
// the side of the estimate that the sign of t gives. Without censoring, that is Student's t.
struct Limit {
  double df, t;
};

// `limits` and `found` are column x contrast x 2. Where t is NaN, so is the result. Where the
// deviance never grows so large, it is infinite.
void profile_regressions(const Regressions& table, Index count, const double* contrasts,
                         const Limit* limits, double* found, int threads, const Poll& poll);

}  // namespace ivmf
