// Maximises a RestrictedLikelihood by Newton's method, under linear constraints.
#pragma once

#include "algorithms/restricted_likelihood.h"

namespace ivmf {

// Each has an entry for every parameter, and says that its product with them is 0.
using Constraints = std::span<const Numbers>;

class Newton {
 public:
  explicit Newton(RestrictedLikelihood& objective) : objective_(objective) {}

  // Moves a point that meets the constraints to the maximum, until a step would gain less than
  // `tolerance`. Returns whether it got there. The derivatives are those before the last step.
  bool maximise(Point& at, Constraints constraints, double tolerance) {
    objective_.evaluate(at);
    for (int steps = 0; steps < kMostSteps && std::isfinite(at.value); ++steps) {
      step_ = at.gradient;
      solve(at, objective_.size(), constraints);
      const bool is_saddle = at_saddle(at);
      if (is_saddle) step_.back() = std::copysign(kPush, at.parameters.back());
      const double gain = inner(step_, at.gradient) / 2, longest = safe_length(at);
      if (gain < tolerance && !is_saddle) {
        move(at, longest, at);
        at.value += gain * longest * (2 - longest);
        return true;
      }
      if (!search(at, longest)) return false;
    }
    return false;
  }

  // Changes the coefficients as little as the information allows, so that they meet the
  // constraints.
  void project(Point& at, Constraints constraints) {
    step_.assign(objective_.size(), 0);
    solve(at, objective_.regressors(), constraints);
    move(at, 1, at);
  }

  // Lagrange's, for the first constraint of the last maximum.
  double multiplier() const { return multipliers_[0]; }

 private:
  static constexpr int kMostSteps = 200, kMostHalvings = 50;
  static constexpr double kNearZero = 0.05, kPush = 0.5;

  // The objective is even in λ, so it has no slope at 0 even where that is its least.
  bool at_saddle(const Point& at) const {
    const Index last = objective_.size() - 1;
    return objective_.cells().subjects && std::abs(at.parameters[last]) < kNearZero &&
           at.information(last, last) < -1e-3;
  }

  // Turns the gradient in `step_` into the step of the first `size` parameters that maximises the
  // quadratic model and ends on the constraints. The squares of the constraints are added to the
  // information, which changes no such step, and gives it curvature where it had none.
  void solve(const Point& at, Index size, Constraints constraints) {
    const Index count = std::ssize(constraints);
    matrix_ = at.information;
    for (const Numbers& each : constraints) {
      matrix_.add_square(1 / inner(each, each), std::span(each).first(size));
    }
    factor_.factor(matrix_, size, 0);
    factor_.whiten(step_);
    whitened_.resize(count), multipliers_.resize(count), matrix_.reset(count);
    for (Index i = 0; i < count; ++i) {
      whitened_[i].assign(constraints[i].begin(), constraints[i].begin() + size);
      factor_.whiten(whitened_[i]);
      for (Index j = 0; j <= i; ++j) matrix_(i, j) = inner(whitened_[i], whitened_[j]);
      multipliers_[i] = inner(whitened_[i], step_) + inner(constraints[i], at.parameters);
    }
    constraints_factor_.factor(matrix_, count, 0);
    constraints_factor_.solve(multipliers_);
    for (Index i = 0; i < count; ++i) {
      for (Index k = 0; k < size; ++k) step_[k] -= multipliers_[i] * whitened_[i][k];
    }
    factor_.unwhiten(step_);
  }

  // The share of the step that changes neither h nor 1 + |λ| more than about fourfold.
  double safe_length(const Point& at) const {
    const Index p = objective_.regressors();
    const double growth = step_[p] / at.parameters[p];
    double excess = std::max({1.0, growth / 3, -growth / 0.75});
    if (objective_.size() > p + 1) {
      excess = std::max(excess, std::abs(step_[p + 1]) / (1 + std::abs(at.parameters[p + 1])));
    }
    return 1 / excess;
  }

  void move(const Point& from, double length, Point& to) const {
    to.parameters.resize(from.parameters.size());
    for (Index k = 0; k < std::ssize(step_); ++k) {
      to.parameters[k] = from.parameters[k] + length * step_[k];
    }
  }

  // Halves the step until it loses no more than the objective's own error.
  bool search(Point& at, double length) {
    const double enough = at.value - 1e-7 * (1 + 1e-2 * objective_.cells().count);
    for (int halvings = 0; halvings < kMostHalvings; ++halvings, length /= 2) {
      move(at, length, trial_);
      objective_.evaluate(trial_);
      if (trial_.value >= enough) return std::swap(at, trial_), true;
    }
    return false;
  }

  RestrictedLikelihood& objective_;
  Point trial_;
  Numbers step_, multipliers_;
  std::vector<Numbers> whitened_;
  Symmetric matrix_;
  Cholesky factor_, constraints_factor_;
};

}  // namespace ivmf
