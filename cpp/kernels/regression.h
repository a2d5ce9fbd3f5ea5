// The log likelihood of a censored regression, with its gradient and information.
//
// Independent cells lie side by side in the lanes of a vector. With subjects, the lanes hold the
// nodes at which one subject's random intercept is integrated out.
#pragma once

#include "kernels/cell_likelihood.h"

namespace ivmf {
namespace {
namespace regression {

constexpr int kWidth = kLanes<double>;

IVMF_INLINE Doubles lane_numbers() {
  Doubles numbers;
  for (int i = 0; i < kWidth; ++i) numbers[i] = i;
  return numbers;
}

// What both cases share. Each leaves the cells' derivatives in η here, for `add_design_terms`.
struct Evaluation {
  const RegressionCells& cells;
  LogLikelihood& out;
  Index p, size;  // the numbers of regressors and of parameters. h is at p, and λ follows it.
  double h, log_h, lambda;
  double *eta, *e, *ee, *eh;  // by cell. `eta` lacks the random intercept.

  double& information(Index i, Index j) const { return out.information[i * size + j]; }
  const double* regressor(Index k) const { return cells.design + k * cells.stride; }

  IVMF_INLINE double sum_of_products(const double* a, const double* b) const {
    Doubles sum = {};
    for (Index c = 0; c < cells.stride; c += kWidth) sum += load(a + c) * load(b + c);
    return sum_lanes<double>(sum);
  }

  void add_design_terms() const {
    for (Index k = 0; k < p; ++k) {
      out.gradient[k] += sum_of_products(regressor(k), e);
      information(p, k) -= sum_of_products(regressor(k), eh);
    }
    for (Index top = 0; top < p; top += kTile) {
      for (Index left = 0; left <= top; left += kTile) add_information(top, left);
    }
  }

  // Adds to a square of the information, whose sums share their loads and run side by side.
  static constexpr int kTile = kRegisters == 32 ? 4 : 3;
  IVMF_INLINE void add_information(Index top, Index left) const {
    Doubles sums[kTile][kTile] = {};
    for (Index c = 0; c < cells.stride; c += kWidth) {
      Doubles bent[kTile];
      IVMF_UNROLL for (int i = 0; i < kTile; ++i) {
        bent[i] = load(regressor(min(top + i, p - 1)) + c) * load(ee + c);
      }
      IVMF_UNROLL for (int j = 0; j < kTile; ++j) {
        const Doubles x = load_once(regressor(min(left + j, p - 1)) + c);
        IVMF_UNROLL for (int i = 0; i < kTile; ++i) sums[i][j] += bent[i] * x;
      }
    }
    IVMF_UNROLL for (int i = 0; i < kTile; ++i) {
      IVMF_UNROLL for (int j = 0; j < kTile; ++j) {
        if (top + i < p && left + j <= top + i)
          information(top + i, left + j) -= sum_lanes<double>(sums[i][j]);
      }
    }
  }
};

void add_independent_cells(const Evaluation& at) {
  const RegressionCells& cells = at.cells;
  Doubles value = {}, by_h = {}, by_hh = {};
  for (Index c = 0; c < cells.stride; c += kWidth) {
    const Doubles lo = load(cells.lo + c), hi = load(cells.hi + c), eta = load(at.eta + c);
    const CellTerms exact = exact_terms(lo, eta, at.h, at.log_h);
    const CellTerms hidden = blurred_terms(lo, hi, load(cells.blur + c), eta, at.h, true);
    const CellTerms f = choose(lane_numbers() < double(cells.count - c),
                               choose(lo == hi, exact, hidden), CellTerms{});
    value += f.value, by_h += f.h, by_hh += f.hh;
    store(at.e + c, f.e), store(at.ee + c, f.ee), store(at.eh + c, f.eh);
  }
  at.out.value += sum_lanes<double>(value);
  at.out.gradient[at.p] += sum_lanes<double>(by_h);
  at.information(at.p, at.p) -= sum_lanes<double>(by_hh);
}

// One subject's likelihood, ∫ φ(u) Π f(cell | u) du, by the trapezoidal rule.
//
// The integrand is log-concave, and its logarithm bends by at most 1 + kλ² for k cells. The step
// resolves that bend, and the nodes run outward from the mode until the integrand is negligible.
// Gauss-Hermite nodes would miss the cliff at which a fully censored subject's integrand ends.
//
// The derivatives are posterior means, by Louis's (1982) identity: the gradient is E[score], and
// the Hessian is E[Hessian] + Cov[score].
class SubjectIntegral {
 public:
  SubjectIntegral(const Evaluation& at, Index subject, Doubles* scratch)
      : at_(at),
        first_(at.cells.starts[subject]),
        count_(at.cells.starts[subject + 1] - first_),
        sums_(reinterpret_cast<CellSums*>(scratch)),
        means_(scratch + 3 * count_),
        products_(means_ + at.size),
        scores_(products_ + at.size * at.size),
        terms_(reinterpret_cast<CellTerms*>(scores_ + at.size)) {
    for (Doubles* sum = scratch; sum < scores_; ++sum) *sum = Doubles{};
  }

  void add() {
    const double bend = 1 + count_ * at_.lambda * at_.lambda;
    // Both of the rule's errors are about exp(-depth). Louis's two terms cancel by up to `bend`.
    const double depth = 18 + __builtin_log(bend);
    const double step = 3.141592653589793 * __builtin_sqrt(2 / (depth * bend));
    const double mode = find_mode(), cliff = distance_to_cliff(mode);
    const bool has_cliff = step < kSteep && cliff == cliff;
    const double anchor = has_cliff ? mode + cliff : mode;
    for (int side = -1; side <= 1; side += 2) {
      for (Doubles t = lane_numbers() + 0.5;; t += double{kWidth}) {
        Doubles distance = t, spacing = splat(1.0);
        if (has_cliff) {  // The nodes thin out as sinh t, for the far side of a cliff is smooth.
          const Doubles grown = exponential(kThinning * t);
          distance = (grown - 1 / grown) / (2 * kThinning), spacing = (grown + 1 / grown) / 2;
        }
        const Doubles u = anchor + side * step * distance, height = evaluate(u) - peak_;
        accumulate(u, spacing * exponential(height));
        if (!(height[kWidth - 1] > -depth || side * (u[kWidth - 1] - mode) < 0)) break;
      }
    }
    finish(step);
  }

 private:
  // Within kFarthestCliff of the anchor, nodes are still less than 1 apart, as φ(u) needs.
  static constexpr double kSteep = 0.35, kThinning = 0.09, kFarthestCliff = 7;

  struct CellSums {
    Doubles ee, eh, u_ee;
  };

  // If all cells are censored on one side, returns the way from `u` to the first limit. Else NaN.
  double distance_to_cliff(double u) const {
    const RegressionCells& cells = at_.cells;
    const bool left = cells.lo[first_] == -kInfinity;
    double slack = kInfinity;
    for (Index c = first_; c < first_ + count_; ++c) {
      if (left ? cells.lo[c] > -kInfinity : cells.hi[c] < kInfinity) return __builtin_nan("");
      const double eta = at_.eta[c] + at_.lambda * u;
      slack = min(slack, left ? at_.h * cells.hi[c] - eta : eta - at_.h * cells.lo[c]);
    }
    const double reach = __builtin_fabs(at_.lambda);
    const double distance =
        slack < kFarthestCliff * reach ? max(slack, 0.0) / max(reach, 1e-300) : kFarthestCliff;
    return left == (at_.lambda > 0) ? distance : -distance;
  }

  // Fills `terms_`, and returns the integrand's logarithm.
  IVMF_INLINE Doubles evaluate(Doubles u) {
    const RegressionCells& cells = at_.cells;
    Doubles sum = -u * u / 2;
    for (Index i = 0; i < count_; ++i) {
      const Index c = first_ + i;
      const Doubles lo = splat(cells.lo[c]), hi = splat(cells.hi[c]);
      const Doubles eta = at_.eta[c] + at_.lambda * u;
      const bool ranged = cells.hi[c] - cells.lo[c] < kInfinity;
      terms_[i] = cells.lo[c] == cells.hi[c] ? exact_terms(lo, eta, at_.h, at_.log_h)
                  : cells.blur[c] == 0
                      ? interval_terms(lo, hi, eta, splat(at_.h), ranged)
                      : blurred_terms(lo, hi, splat(cells.blur[c]), eta, at_.h, ranged);
      sum += terms_[i].value;
    }
    return sum;
  }

  // Newton's method, from the mode that the exact cells alone would give. It need only come near.
  double find_mode() {
    const double lambda = at_.lambda;
    double pull = 0, exact = 0;
    for (Index c = first_; c < first_ + count_; ++c) {
      if (at_.cells.lo[c] == at_.cells.hi[c]) pull += at_.h * at_.cells.lo[c] - at_.eta[c], ++exact;
    }
    double u = lambda * pull / (1 + exact * lambda * lambda);
    for (int tries = 50;; --tries) {
      peak_ = evaluate(splat(u))[0];
      double slope = -u, bend = 1;
      for (Index i = 0; i < count_; ++i) {
        slope += lambda * terms_[i].e[0], bend -= lambda * lambda * terms_[i].ee[0];
      }
      if (slope * slope < bend || !tries) return u;
      u += slope / bend;
    }
  }

  IVMF_INLINE void accumulate(Doubles u, Doubles weight) {
    const Index p = at_.p;
    Doubles e = {}, h = {}, ee = {}, eh = {}, hh = {};
    for (Index i = 0; i < count_; ++i) {
      const CellTerms& f = terms_[i];
      e += f.e, h += f.h, ee += f.ee, eh += f.eh, hh += f.hh;
      sums_[i].ee += weight * f.ee, sums_[i].eh += weight * f.eh;
      sums_[i].u_ee += weight * u * f.ee;
    }
    for (Index k = 0; k < p; ++k) {
      const double* x = at_.regressor(k) + first_;
      Doubles score = {};
      for (Index i = 0; i < count_; ++i) score += x[i] * terms_[i].e;
      scores_[k] = score;
    }
    scores_[p] = h, scores_[p + 1] = u * e;
    mass_ += weight;
    for (Index k = 0; k < at_.size; ++k) {
      const Doubles part = weight * scores_[k];
      means_[k] += part;
      for (Index j = 0; j <= k; ++j) product(k, j) += part * scores_[j];
    }
    product(p, p) += weight * hh;
    product(p + 1, p) += weight * u * eh;
    product(p + 1, p + 1) += weight * u * u * ee;
  }

  void finish(double step) {
    const double mass = sum_lanes<double>(mass_), inverse = 1 / mass;
    const auto mean = [&](Doubles sum) { return sum_lanes<double>(sum) * inverse; };
    at_.out.value += peak_ + __builtin_log(mass * step);
    double* score = reinterpret_cast<double*>(scores_);
    for (Index k = 0; k < at_.size; ++k) {
      at_.out.gradient[k] += score[k] = mean(means_[k]);
      for (Index j = 0; j <= k; ++j) {
        at_.information(k, j) -= mean(product(k, j)) - score[k] * score[j];
      }
    }
    for (Index i = 0; i < count_; ++i) {
      const Index c = first_ + i;
      at_.ee[c] = mean(sums_[i].ee), at_.eh[c] = mean(sums_[i].eh);
      const double u_ee = mean(sums_[i].u_ee);
      for (Index k = 0; k < at_.p; ++k) at_.information(at_.p + 1, k) -= at_.regressor(k)[c] * u_ee;
    }
  }

  IVMF_INLINE Doubles& product(Index k, Index j) const { return products_[k * at_.size + j]; }

  const Evaluation& at_;
  const Index first_, count_;
  double peak_ = 0;
  // Sums over the nodes, weighted by the integrand over its peak.
  Doubles mass_ = {};
  CellSums* sums_;
  Doubles *means_, *products_;
  // At the current nodes.
  Doubles* scores_;
  CellTerms* terms_;
};

void log_likelihood(const RegressionCells& cells, const double* parameters, double* scratch,
                    LogLikelihood& out) {
  const Index p = cells.regressors, size = p + 1 + (cells.subjects > 0), stride = cells.stride;
  const double h = parameters[p], lambda = cells.subjects ? parameters[p + 1] : 0;
  const Evaluation at{cells,
                      out,
                      p,
                      size,
                      h,
                      __builtin_log(h),
                      lambda,
                      scratch,
                      scratch + stride,
                      out.bends,
                      scratch + 2 * stride};
  for (Index c = 0; c < stride; c += kWidth) {
    Doubles eta = {};
    for (Index k = 0; k < p; ++k) eta += parameters[k] * load(at.regressor(k) + c);
    store(at.eta + c, eta);
    store(at.e + c, Doubles{}), store(at.ee + c, Doubles{}), store(at.eh + c, Doubles{});
  }
  out.value = 0;
  for (Index k = 0; k < size; ++k) out.gradient[k] = 0;
  for (Index k = 0; k < size * size; ++k) out.information[k] = 0;

  if (!cells.subjects) add_independent_cells(at);
  for (Index subject = 0; subject < cells.subjects; ++subject) {
    SubjectIntegral(at, subject, reinterpret_cast<Doubles*>(scratch + 3 * stride)).add();
  }
  at.add_design_terms();
}

}  // namespace regression
}  // namespace
}  // namespace ivmf
