// A line's objective is convex and piecewise quadratic. Each Newton step solves the ridge problem
// of its measured cells and of the bounded ones that are now violated. That step can overshoot into
// other bounds, so a line search on the true objective decides how much of it to take.
#include <limits>

#include "algorithms/normal_equations.h"

namespace ivmf {
namespace {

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
  LineSolver(const HalfSweep& sweep, const Regressors& regressors, int steps)
      : sweep_(sweep),
        regressors_(regressors),
        steps_(steps),
        size_(regressors.design().size),
        equations_(regressors),
        x_(regressors.design().width),
        direction_(x_.size()),
        pull_(size_),
        bounds_(most_bounded(sweep)),
        found_(most_bounded(sweep)),
        picks_(most_bounded(sweep)),
        values_(most_bounded(sweep)),
        slopes_(most_bounded(sweep)) {
    x_[size_] = 1;
  }

  void operator()(const Lines& lines, Index line) {
    double* own = sweep_.own + line * (sweep_.rank + 1);
    std::copy_n(own, size_, x_.begin());
    const Lines::Bounded bounded = lines.bounded(line);
    for (int step = 1;; ++step) {
      const double objective = sweep_.out[line] = linearise(lines.measured(line), bounded);
      curvature_ = equations_.solve(1, sweep_.precision, pull_.data(), nullptr, direction_.data());
      if (!(curvature_ > 0)) break;
      keep_bounds_in_reach(bounded);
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
    equations_.add(measured.others, x_.data(),
                   [&](Index c, double value) { return measured.values[c] - value; });
    equations_.apply(bounded.others, x_.data(), values_.data());
    const Picks violated = find_shallow(bounded, -std::numeric_limits<double>::min());
    equations_.add(violated, nullptr,
                   [&](Index c, double) { return bound(bounded, c).shortfall(0); });
    double penalty = 0;
    for (Index k = 0; k < size_; ++k) {
      pull_[k] = sweep_.mean[k] - x_[k];
      penalty += sweep_.precision[k] * pull_[k] * pull_[k];
    }
    return (equations_.total() + penalty) / 2;
  }

  // Lists in found_ the cells that are at most `depth` inside their intervals.
  Picks find_shallow(Lines::Bounded bounded, double depth) {
    const Index count = kernels().rows.find_shallow(bounded.lo, bounded.hi, values_.data(),
                                                    bounded.others.size(), depth, found_.data());
    for (Index c = 0; c < count; ++c) picks_[c] = bounded.others[found_[c]];
    return {picks_.data(), std::size_t(count)};
  }

  Bound bound(Lines::Bounded bounded, Index shallow) const {
    const Index c = found_[shallow];
    return {bounded.lo[c] - values_[c], bounded.hi[c] - values_[c]};
  }

  // Leaves in bounds_ the cells that the longest step could carry across an end, and their rates of
  // change in slopes_. By Cauchy-Schwarz, most need no product with the direction to be ruled out.
  void keep_bounds_in_reach(Lines::Bounded bounded) {
    const double length = std::sqrt(squared_norm(direction_.data(), size_));
    const Picks near = find_shallow(bounded, kLongest * length * regressors_.longest());
    equations_.apply(near, direction_.data(), slopes_.data());
    Index crossings = 0;
    for (Index c = 0; c < std::ssize(near); ++c) {
      const auto [to_lo, to_hi] = bounds_[crossings] = bound(bounded, c);
      const double slope = slopes_[crossings] = slopes_[c];
      crossings += std::min(std::abs(to_lo), std::abs(to_hi)) <= kLongest * std::abs(slope);
    }
    crossings_ = crossings;
  }

  // The Newton model, corrected for each cell that enters or leaves its interval on the way.
  Trial evaluate(double t) const {
    Trial trial{t, curvature_ * t * (t / 2 - 1), curvature_ * (t - 1), curvature_};
    for (Index c = 0; c < crossings_; ++c) {
      const double slope = slopes_[c];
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
  int steps_;
  Index size_;
  NormalEquations equations_;
  Scratch x_, direction_, pull_;
  double curvature_ = 0;  // of the Newton model along the direction; also minus its slope at x
  Index crossings_ = 0;
  Buffer<Bound> bounds_;
  Buffer<std::int32_t> found_, picks_;
  Buffer<double> values_, slopes_;
};

}  // namespace

void solve_lines(const HalfSweep& sweep, int steps) {
  run_sweep<LineSolver>(sweep, Regressors(sweep, nullptr), steps);
}

}  // namespace ivmf
