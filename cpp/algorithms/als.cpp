// A line's objective is convex and piecewise quadratic. Each Newton step solves the ridge problem
// of its measured cells and of the bounded ones that are now violated. That step can overshoot into
// other bounds, so a line search on the true objective decides how much of it to take.
#include "algorithms/normal_equations.h"

namespace ivmf {
namespace {

class LineSolver {
 public:
  LineSolver(const HalfSweep& sweep, const Regressors& regressors, int steps)
      : sweep_(sweep),
        regressors_(regressors),
        steps_(steps),
        size_(regressors.design().size),
        equations_(regressors.design()),
        x_(regressors.design().width),
        direction_(x_.size()),
        pull_(size_),
        values_(sweep.lines.most_bounded()),
        slopes_(sweep.lines.most_bounded()),
        violations_(sweep.lines.most_bounded()),
        violated_(sweep.lines.most_bounded()) {}

  void operator()(Index line) {
    double* own = sweep_.own + line * (sweep_.rank + 1);
    std::copy_n(own, size_, x_.begin());
    bounded_ = sweep_.lines.bounded(line);
    for (int step = 1;; ++step) {
      const double objective = linearise(sweep_.lines.measured(line));
      curvature_ = equations_.solve(1, sweep_.precision, pull_.data(), nullptr, direction_.data());
      if (!(curvature_ > 0)) {
        sweep_.out[line] = objective;
        break;
      }
      equations_.apply(bounded_.others, direction_.data(), slopes_.data());
      Trial trial = line_search();
      const bool last = step == steps_ || trial.length == 1;
      if (last && sweep_.relaxation > 1) {
        const Trial stretched = evaluate(sweep_.relaxation * trial.length);
        if (stretched.change < 0.1 * trial.change) trial = stretched;
      }
      for (Index k = 0; k < size_; ++k) x_[k] += trial.length * direction_[k];
      sweep_.out[line] = objective + trial.change;
      if (last) break;
    }
    std::copy_n(x_.begin(), size_, own);
  }

 private:
  // The objective along x + length * direction: its change, and its two derivatives.
  struct Trial {
    double length, change, slope, curvature;
  };

  // Sets up the equations of the step from x, and returns the objective at x.
  double linearise(Lines::Measured measured) {
    equations_.clear();
    equations_.add(measured.others, x_.data(), [&](Index c, double product) {
      return measured.values[c] - regressors_.offset(measured.others[c]) - product;
    });
    equations_.apply(bounded_.others, x_.data(), values_.data());
    Index count = 0;
    for (Index c = 0; c < std::ssize(bounded_.others); ++c) {
      values_[c] += regressors_.offset(bounded_.others[c]);
      violations_[count] = shortfall(c, values_[c]);
      violated_[count] = bounded_.others[c];
      count += violations_[count] != 0;
    }
    equations_.add({violated_.data(), std::size_t(count)}, nullptr,
                   [&](Index c, double) { return violations_[c]; });
    double penalty = 0;
    for (Index k = 0; k < size_; ++k) {
      pull_[k] = sweep_.mean[k] - x_[k];
      penalty += sweep_.precision[k] * pull_[k] * pull_[k];
    }
    return (equations_.total() + penalty) / 2;
  }

  double shortfall(Index c, double value) const {
    return std::min(std::max(value, bounded_.lo[c]), bounded_.hi[c]) - value;
  }

  // The Newton model, corrected for each cell that enters or leaves its interval on the way.
  Trial evaluate(double t) const {
    Trial trial{t, curvature_ * t * (t / 2 - 1), curvature_ * (t - 1), curvature_};
    for (Index c = 0; c < std::ssize(bounded_.others); ++c) {
      const double slope = slopes_[c];
      const double before = shortfall(c, values_[c]), after = shortfall(c, values_[c] + t * slope);
      if (((before > 0) == (after > 0)) & ((before < 0) == (after < 0))) [[likely]] {
        continue;
      }
      const double modelled = before == 0 ? 0 : before - t * slope;
      trial.change += (after * after - modelled * modelled) / 2;
      trial.slope += (modelled - after) * slope;
      trial.curvature += ((after != 0) - (before != 0)) * slope * slope;
    }
    return trial;
  }

  // Newton's method on the slope, inside a bracket. The result never raises the objective.
  Trial line_search() const {
    constexpr int kTrials = 30;
    constexpr double kFlat = 1e-3;
    Trial best{};
    double low = 0, high = 2, length = 1;
    for (int count = 0; count < kTrials; ++count) {
      const Trial trial = evaluate(length);
      if (trial.change < best.change) best = trial;
      if (trial.change < 0 && std::abs(trial.slope) <= kFlat * curvature_) break;
      (trial.slope < 0 ? low : high) = length;
      if (high - low < kFlat * high) break;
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
  std::vector<double> x_, direction_, pull_;
  Lines::Bounded bounded_{};
  double curvature_ = 0;  // of the Newton model along the direction; also minus its slope at x
  Buffer<double> values_, slopes_, violations_;
  Buffer<std::int32_t> violated_;
};

}  // namespace

void solve_lines(const HalfSweep& sweep, int steps) {
  for_each_line<LineSolver>(sweep, Regressors(sweep, nullptr), steps);
}

}  // namespace ivmf
