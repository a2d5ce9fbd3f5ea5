#include "algorithms/regression.h"

#include <limits>

#include "algorithms/newton.h"

namespace ivmf {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinite = std::numeric_limits<double>::infinity();

// Gains of log likelihood that end a search. The first is so small that a fully censored group's
// mean ends far beyond its limit, where it has no influence on the rest.
constexpr double kFitTolerance = 1e-9, kProfileTolerance = 1e-4;
// In standard deviations of the column: a limit that is not found within this is infinite.
constexpr double kFarthest = 1e3;

// One thread's analysis of one column at a time.
class ColumnRegression {
 public:
  explicit ColumnRegression(const Regressions& table)
      : table_(table), objective_(table), newton_(objective_), p_(objective_.regressors()) {}

  // Independent cells get the estimates of maximum likelihood, as from any other program for
  // censored regression. Tests and variances come from the restricted likelihood.
  bool fit(Index column) {
    if (!objective_.load(column)) return false;
    best_.parameters.assign(p_, 0), best_.parameters.resize(objective_.size(), 1);  // σ = τ = 1
    if (!objective_.all_exact()) {
      if (!newton_.maximise(best_, {}, kProfileTolerance)) return false;
      objective_.restrict();
    }
    estimates_ = best_.parameters;
    if (!newton_.maximise(best_, {}, kFitTolerance)) return false;
    if (objective_.all_exact() || objective_.cells().subjects) estimates_ = best_.parameters;
    covariance_.factor(best_.information, objective_.size(), 0);
    return true;
  }

  void write_parameters(double* out) const {
    out[p_ + 1] = 0;
    std::ranges::copy(estimates_, out);
  }

  ColumnFit variances() const {
    return {1 / h(), df_of(log_deviation(0)), std::hypot(1, lambda()) / h(), df_of(log_total())};
  }

  HypothesisFit test(const double* contrasts, Index count) {
    std::vector<Numbers> constraints;
    for (Index k = 0; k < count; ++k) constraints.push_back(at_value(contrasts, k, 0));
    HypothesisFit found{
        double(objective_.estimable(constraints)), kNaN, kInfinite, kNaN, kNaN, kNaN};
    if (!found.rank) return found;
    for (const Numbers& each : constraints) found.df = std::min(found.df, satterthwaite(each));
    found.estimate = inner(constraints.back(), estimates_) / estimates_[p_];
    const Numbers gradient = whitened_gradient(contrasts, count - 1);
    found.variance = inner(gradient, gradient);
    found.covariance = inner(gradient, log_total());
    // For exact cells both statistics give least squares. With subjects, Wald's is the paired t
    // test however large the effect, but too bold where τ was estimated as 0. So the lesser counts.
    found.deviance = kInfinite;
    if (!is_least_squares()) held_ = best_, found.deviance = deviance(constraints);
    if (objective_.all_exact()) {
      const double by_wald = found.df * std::log1p(wald(contrasts, count) / found.df);
      found.deviance = std::min(found.deviance, by_wald);
    }
    return found;
  }

  double limit(const double* contrast, Limit wanted) {
    const double estimate = estimate_of(contrast, 0);
    const Numbers gradient = whitened_gradient(contrast, 0);
    const double error = std::sqrt(inner(gradient, gradient)), by_wald = std::abs(wanted.t) * error;
    double distance = is_least_squares() ? by_wald : profile(contrast, estimate, error, wanted);
    if (objective_.all_exact()) distance = std::max(distance, by_wald);  // as in `test`
    return estimate + std::copysign(distance, wanted.t);
  }

 private:
  bool is_least_squares() const { return objective_.all_exact() && !objective_.cells().subjects; }
  double h() const { return best_.parameters[p_]; }
  double lambda() const { return objective_.cells().subjects ? best_.parameters[p_ + 1] : 0; }

  // Returns the limit's distance from the estimate, by Newton's method inside a bracket. It solves
  // for t, which is nearly linear in the distance.
  double profile(const double* contrast, double estimate, double error, Limit wanted) {
    const double side = std::copysign(1, wanted.t), target = std::abs(wanted.t);
    // On the flat side of a fully censored group, the standard error is no guide.
    double distance = target * std::min(error, 10 * variances().total);
    double inside = 0, outside = kInfinite;
    held_ = best_;
    for (int tries = 0; tries < 60; ++tries) {
      const Numbers constraint = at_value(contrast, 0, estimate + side * distance);
      const double growth = std::expm1(deviance({&constraint, 1}) / wanted.df);
      if (std::isnan(growth)) break;
      const double t = std::sqrt(wanted.df * growth);
      const double rise = -side * newton_.multiplier() * held_.parameters[p_] * (1 + growth) / t;
      const double next = distance + (target - t) / rise;
      if (std::abs(t - target) < 0.01 * target && rise > 0) return next;
      (t < target ? inside : outside) = distance;
      if (t < 0.03 && distance > kFarthest * std::sqrt(table_.samples)) return kInfinite;
      const bool usable = inside < next && next < std::min(outside, 4 * distance);
      distance = usable ? next : std::min((inside + outside) / 2, 4 * distance);
    }
    return kNaN;
  }

  // The constraint that contrast k has this value: c·γ - value h = 0.
  Numbers at_value(const double* contrasts, Index k, double value) const {
    Numbers constraint(objective_.size(), 0);
    std::copy_n(contrasts + k * p_, p_, constraint.begin());
    constraint[p_] = -value;
    return constraint;
  }

  double estimate_of(const double* contrasts, Index k) const {
    return inner(at_value(contrasts, k, 0), best_.parameters) / h();
  }

  // Wald's statistic: the squared estimates, in units of their covariance.
  double wald(const double* contrasts, Index count) const {
    Numbers estimates(count);
    std::vector<Numbers> gradients;
    Symmetric covariance;
    covariance.reset(count);
    for (Index i = 0; i < count; ++i) {
      estimates[i] = estimate_of(contrasts, i);
      gradients.push_back(whitened_gradient(contrasts, i));
      for (Index j = 0; j <= i; ++j) covariance(i, j) = inner(gradients[i], gradients[j]);
    }
    Cholesky factor;
    factor.factor(covariance, count, 0);
    factor.whiten(estimates);
    return inner(estimates, estimates);
  }

  // Maximises under the constraints, from `held_`.
  double deviance(Constraints constraints) {
    newton_.project(held_, constraints);
    if (!newton_.maximise(held_, constraints, kProfileTolerance)) return kNaN;
    return std::max(2 * (best_.value - held_.value), 0.0);
  }

  // By the delta method, two quantities' covariance is the product of their whitened gradients.
  Numbers whitened_gradient(const double* contrasts, Index k) const {
    Numbers gradient = at_value(contrasts, k, estimate_of(contrasts, k));
    for (double& each : gradient) each /= h();
    covariance_.whiten(gradient);
    return gradient;
  }

  // That of log(σ f(λ)), given the slope of log f.
  Numbers log_deviation(double slope) const {
    Numbers gradient(objective_.size(), 0);
    gradient.back() = slope, gradient[p_] = -1 / h();
    covariance_.whiten(gradient);
    return gradient;
  }

  Numbers log_total() const { return log_deviation(lambda() / (1 + lambda() * lambda())); }

  // The logarithm of a standard deviation with ν degrees of freedom has the variance 1 / 2ν.
  static double df_of(const Numbers& gradient) { return 1 / (2 * inner(gradient, gradient)); }

  // The degrees of freedom of the standard error that a contrast would have without censoring.
  double satterthwaite(const Numbers& contrast) {
    if (!objective_.cells().subjects) return df_of(log_deviation(0));
    const auto log_error = [&](double lambda) {
      Numbers whitened(contrast.begin(), contrast.begin() + p_);
      objective_.design_information(lambda).whiten(whitened);
      return std::log(inner(whitened, whitened)) / 2;
    };
    const double step = lambda_step(lambda());
    return df_of(
        log_deviation((log_error(lambda() + step) - log_error(lambda() - step)) / (2 * step)));
  }

  const Regressions& table_;
  RestrictedLikelihood objective_;
  Newton newton_;
  const Index p_;
  Point best_, held_;
  Numbers estimates_;
  Cholesky covariance_;  // of the information at `best_`
};

// Calls body(regression, column) in parallel, in batches that leave time to poll between them.
template <class Body>
void for_each_column(const Regressions& table, Index fits, int threads, const Poll& poll,
                     Body body) {
  const double each = 5.0 * fits * table.samples * (50 + std::pow(table.parameters(), 2)) *
                      (table.subjects ? 10 : 1);
  const Index batch = threads * std::max<Index>(1, 5e8 / (1 + each));
  for (Index first = 0; first < table.columns; first += batch) {
    const Index count = std::min(batch, table.columns - first);
    share_out(count, team_size(threads, each * count), [&](Index begin, Index end) {
      ColumnRegression regression(table);
      for (Index column = first + begin; column < first + end; ++column) body(regression, column);
    });
    poll();
  }
}

}  // namespace

void fit_regressions(const Regressions& table, const Hypotheses& hypotheses, double* parameters,
                     ColumnFit* fits, HypothesisFit* tests, int threads, const Poll& poll) {
  const Index size = table.parameters(), count = hypotheses.count;
  std::fill_n(parameters, table.columns * size, kNaN);
  std::fill_n(fits, table.columns, ColumnFit{kNaN, kNaN, kNaN, kNaN});
  std::fill_n(tests, table.columns * count, HypothesisFit{kNaN, kNaN, kNaN, kNaN, kNaN, kNaN});
  for_each_column(table, 1 + count, threads, poll, [&](ColumnRegression& regression, Index column) {
    if (!regression.fit(column)) return;
    regression.write_parameters(parameters + column * size);
    fits[column] = regression.variances();
    for (Index k = 0; k < count; ++k) {
      const Index first = hypotheses.starts[k];
      tests[column * count + k] = regression.test(
          hypotheses.contrasts + first * table.coefficients(), hypotheses.starts[k + 1] - first);
    }
  });
}

void profile_regressions(const Regressions& table, Index count, const double* contrasts,
                         const Limit* limits, double* found, int threads, const Poll& poll) {
  const Index ends = 2 * count;
  std::fill_n(found, table.columns * ends, kNaN);
  for_each_column(table, 2 * ends, threads, poll, [&](ColumnRegression& regression, Index column) {
    const std::span wanted(limits + column * ends, ends);
    const auto skipped = [](Limit limit) { return std::isnan(limit.t); };
    if (std::ranges::all_of(wanted, skipped)) return;
    if (!regression.fit(column)) return;
    for (Index end = 0; end < ends; ++end) {
      if (skipped(wanted[end])) continue;
      found[column * ends + end] =
          regression.limit(contrasts + end / 2 * table.coefficients(), wanted[end]);
    }
  });
}

}  // namespace ivmf
