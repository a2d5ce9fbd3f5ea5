// A line's objective is convex and piecewise quadratic. Each Newton step solves the ridge problem
// of its measured cells and of the bounded ones that are now violated. That step can overshoot into
// other bounds, so a line search on the true objective decides how much of it to take.
#include <numeric>

#include "algorithms/normal_equations.h"

namespace ivmf {
namespace {

double norm(const double* x, Index size) {
  return std::sqrt(std::inner_product(x, x + size, x, 0.0));
}

Index most_bounded(const HalfSweep& sweep) {
  Index most = 0;
  for (const Lines* lines : sweep.runs) most = std::max(most, lines->most_bounded());
  return most;
}

// A bounded cell as seen from the line's current position.
struct Bound {
  double to_lo, to_hi;  // its ends, less the model's value

  // How far the value, once moved by `shift`, still has to go to be inside.
  double shortfall(double shift) const { return std::min(std::max(shift, to_lo), to_hi) - shift; }
};

class alignas(64) LineSolver {
 public:
  LineSolver(const HalfSweep& sweep, const Regressors& regressors, const std::vector<double>& norms,
             int steps)
      : sweep_(sweep),
        regressors_(regressors),
        norms_(norms),
        steps_(steps),
        size_(regressors.design().size),
        equations_(regressors),
        x_(regressors.design().width),
        direction_(x_.size()),
        pull_(size_),
        bounds_(most_bounded(sweep)),
        picks_(most_bounded(sweep)),
        numbers_(most_bounded(sweep)) {}

  void operator()(const Lines& lines, Index line) {
    double* own = sweep_.own + line * (sweep_.rank + 1);
    std::copy_n(own, size_, x_.begin());
    const Lines::Bounded bounded = lines.bounded(line);
    for (int step = 1;; ++step) {
      const double objective = sweep_.out[line] = linearise(lines.measured(line), bounded);
      curvature_ = equations_.solve(1, sweep_.precision, pull_.data(), nullptr, direction_.data());
      if (!(curvature_ > 0)) break;
      keep_bounds_in_reach(bounded.others);
      Trial trial = line_search();
      const bool last = step == steps_ || std::abs(trial.length - 1) <= tolerance();
      if (last && sweep_.relaxation > 1) {
        const Trial stretched = evaluate(std::min(kLongest, sweep_.relaxation * trial.length));
        if (stretched.change < 0.1 * trial.change) trial = stretched;
      }
      for (Index k = 0; k < size_; ++k) x_[k] += trial.length * direction_[k];
      sweep_.out[line] = objective + trial.change;
      if (last) break;
    }
    std::copy_n(x_.begin(), size_, own);
  }

 private:
  static constexpr double kLongest = 2;

  // The objective along x + length * direction: its change, and its two derivatives.
  struct Trial {
    double length, change, slope, curvature;
  };

  // A step whose best length is this close to 1 found the Newton model good enough. One that is
  // about to be stretched past the minimum anyway need not be exact.
  double tolerance() const { return (sweep_.relaxation - 1) / 2; }

  // Sets up the equations of the step from x, and returns the objective at x.
  double linearise(Lines::Measured measured, Lines::Bounded bounded) {
    equations_.clear();
    equations_.add(measured.others, x_.data(), [&](Index c, double product) {
      return measured.values[c] - regressors_.offset(measured.others[c]) - product;
    });
    equations_.apply(bounded.others, x_.data(), numbers_.data());
    std::size_t violated = 0;
    for (Index c = 0; c < std::ssize(bounded.others); ++c) {
      const double value = numbers_[c] + regressors_.offset(bounded.others[c]);
      const Bound bound = bounds_[c] = {bounded.lo[c] - value, bounded.hi[c] - value};
      numbers_[violated] = bound.shortfall(0);
      picks_[violated] = bounded.others[c];
      violated += (bound.to_lo > 0) | (bound.to_hi < 0);
    }
    equations_.add({picks_.data(), violated}, nullptr,
                   [&](Index c, double) { return numbers_[c]; });
    double penalty = 0;
    for (Index k = 0; k < size_; ++k) {
      pull_[k] = sweep_.mean[k] - x_[k];
      penalty += sweep_.precision[k] * pull_[k] * pull_[k];
    }
    return (equations_.total() + penalty) / 2;
  }

  // Leaves in bounds_ the cells that the longest step could carry across an end, and their rates of
  // change in numbers_. By Cauchy-Schwarz, most need no product with the direction to be ruled out.
  void keep_bounds_in_reach(std::span<const std::int32_t> others) {
    const double reach = kLongest * norm(direction_.data(), size_);
    std::size_t near = 0;
    for (std::size_t c = 0; c < others.size(); ++c) {
      const Bound bound = bounds_[c];
      bounds_[near] = bound, picks_[near] = others[c];
      near += std::min(std::abs(bound.to_lo), std::abs(bound.to_hi)) <= reach * norms_[others[c]];
    }
    equations_.apply({picks_.data(), near}, direction_.data(), numbers_.data());
    crossings_ = 0;
    for (std::size_t c = 0; c < near; ++c) {
      const Bound bound = bounds_[c];
      const double slope = numbers_[c];
      bounds_[crossings_] = bound, numbers_[crossings_] = slope;
      crossings_ +=
          std::min(std::abs(bound.to_lo), std::abs(bound.to_hi)) <= kLongest * std::abs(slope);
    }
  }

  // The Newton model, corrected for each cell that enters or leaves its interval on the way.
  Trial evaluate(double t) const {
    Trial trial{t, curvature_ * t * (t / 2 - 1), curvature_ * (t - 1), curvature_};
    for (Index c = 0; c < crossings_; ++c) {
      const double slope = numbers_[c];
      const double before = bounds_[c].shortfall(0), after = bounds_[c].shortfall(t * slope);
      const double was_out = before != 0, is_out = after != 0;
      const double modelled = was_out * (before - t * slope);
      trial.change += (after * after - modelled * modelled) / 2;
      trial.slope += (modelled - after) * slope;
      trial.curvature += (is_out - was_out) * slope * slope;
    }
    return trial;
  }

  // Newton's method on the slope, inside a bracket. The result never raises the objective.
  Trial line_search() const {
    constexpr int kTrials = 30;
    const double flat = 1e-3 + tolerance() / 4;
    Trial best{};
    double low = 0, high = kLongest, length = 1;
    for (int count = 0; count < kTrials; ++count) {
      const Trial trial = evaluate(length);
      if (trial.change < best.change) best = trial;
      if (trial.change < 0 && std::abs(trial.slope) <= flat * curvature_) break;
      (trial.slope < 0 ? low : high) = length;
      if (high - low < flat * high) break;
      length -= trial.slope / trial.curvature;
      if (!(low < length && length < high)) length = (low + high) / 2;
    }
    return best;
  }

  const HalfSweep& sweep_;
  const Regressors& regressors_;
  const std::vector<double>& norms_;  // of the design's rows
  int steps_;
  Index size_;
  NormalEquations equations_;
  Scratch x_, direction_, pull_;
  double curvature_ = 0;  // of the Newton model along the direction; also minus its slope at x
  Index crossings_ = 0;
  Buffer<Bound> bounds_;
  Buffer<std::int32_t> picks_;
  Buffer<double> numbers_;
};

}  // namespace

void solve_lines(const HalfSweep& sweep, int steps) {
  const Regressors regressors(sweep, nullptr);
  const Design design = regressors.design();
  std::vector<double> norms(most_bounded(sweep) ? sweep.length : 0);
  for (std::size_t j = 0; j < norms.size(); ++j)
    norms[j] = norm(design.rows + j * design.width, design.size);
  run_sweep<LineSolver>(sweep, regressors, norms, steps);
}

}  // namespace ivmf
