// The part of the kernels' contract that evaluates the likelihood of a censored regression. Like
// table.h, it holds plain data only.
//
// A cell's value is y = x·β + τu + σe, where u (one for each subject) and e are standard normal.
// The parameters are Olsen's (1978): γ = β/σ, then h = 1/σ, then λ = τ/σ. In those the standardised
// error hy - η is linear, with η = x·γ + λu, so the log likelihood is concave in γ and h.
#pragma once

#include "base/view.h"

namespace ivmf {

// Arrays over cells are padded with zeros to a multiple of this, the widest vector.
constexpr Index kCellPadding = 8;

// The known cells of one column, with those of a subject side by side.
struct RegressionCells {
  Index count, stride;  // `stride` is the padded count
  Index regressors;
  const double* design;  // regressor x stride
  const double *lo, *hi;
  const double* blur;   // the standard deviation of a cell's limit, which is 0 for a stated one
  Index subjects;       // 0 if the cells are independent
  const Index* starts;  // where each subject's cells begin, and where the last ends
};

// The log likelihood, less a constant, and its derivatives.
struct LogLikelihood {
  double value;
  double* gradient;
  double* information;  // minus the Hessian: the lower triangle of a square matrix
  double* bends;  // each cell's second derivative in η: -1 if exact, and 0 far beyond its limit
};

// How many numbers the kernel's scratch must hold. It must start on a cache line.
static constexpr Index likelihood_scratch(Index stride, Index parameters) {
  return kCellPadding * (12 * stride + parameters * (parameters + 2));
}

using LikelihoodKernel = void (*)(const RegressionCells& cells, const double* parameters,
                                  double* scratch, LogLikelihood& out);

}  // namespace ivmf
