// A line's objective is convex and piecewise quadratic. Each Newton step solves the ridge problem
// of its measured cells and of the intervals that are now violated. That step can overshoot into
// other bounds, so a line search on the true objective decides how much of it to take.
//
// The equations and the trials of the search are sums over cells. So ranks that each have some of a
// line's cells take the same steps as one process, by adding up theirs.
#include <limits>

#include "algorithms/line_search.h"
#include "algorithms/normal_equations.h"

namespace ivmf {
namespace {

// An interval as seen from the line's current position.
struct Bound {
  double to_lo, to_hi;  // its ends, less the model's value
  double slope;         // of that value, along the step

  // How far the value, once moved by `shift`, still has to go to be inside.
  double shortfall(double shift) const { return std::min(std::max(shift, to_lo), to_hi) - shift; }
};

// Corrects a trial at the length t for each cell that enters or leaves its interval on the way.
Trial corrected(Trial trial, double t, std::span<const Bound> crossings) {
  for (const Bound& cell : crossings) {
    const double before = cell.shortfall(0), after = cell.shortfall(t * cell.slope);
    const double was_out = before != 0, is_out = after != 0;
    const double modelled = was_out * (before - t * cell.slope);
    trial.change += (after * after - modelled * modelled) / 2;
    trial.slope += (modelled - after) * cell.slope;
    trial.curvature += (is_out - was_out) * cell.slope * cell.slope;
  }
  return trial;
}

Index cell_count(const Lines& lines, Index line) {
  return lines.cells_before(line + 1) - lines.cells_before(line);
}

class alignas(64) LineSolver {
 public:
  // The objective where a step starts, and the Newton model's curvature along it.
  struct Aim {
    double objective, curvature;
  };

  LineSolver(const HalfSweep& sweep, const Regressors& regressors, int steps)
      : equations(regressors),
        sweep_(sweep),
        regressors_(regressors),
        steps_(steps),
        size_(regressors.design().size),
        x_(regressors.design().width),
        direction_(x_.size()),
        pull_(size_),
        bounds_(sweep.lines.most_intervals()),
        found_(sweep.lines.most_intervals()),
        picks_(sweep.lines.most_intervals()),
        values_(sweep.lines.most_intervals()),
        slopes_(sweep.lines.most_intervals()) {
    x_[size_] = 1;
  }

  void operator()(Index first, Index end) {
    for (Index line = first; line < end; ++line) solve(sweep_.lines, line);
  }

  // Solves a line whose cells are all here.
  void solve(const Lines& lines, Index line) {
    if (!cell_count(lines, line)) return rest(line);
    regressors_.expect(lines, line + 1);
    for (int step = 1;; ++step) {
      linearise(lines, line, values_.data());
      const auto [objective, curvature] = aim(line, direction_.data());
      sweep_.out[line] = objective;
      if (!(curvature > 0)) break;
      const auto cells = crossings(lines.intervals(line), values_.data(), direction_.data());
      LineSearch search(curvature, sweep_.relaxation, step == steps_);
      while (!search.done()) search.take(corrected(search.model(), search.next(), cells));
      move(line, direction_.data(), search);
      if (search.last()) break;
    }
  }

  // Sets up the equations of a step, and writes the model's value in each interval.
  void linearise(const Lines& lines, Index line, double* values) {
    std::copy_n(own(line), size_, x_.begin());
    const Lines::Measured measured = lines.measured(line);
    const Lines::Intervals intervals = lines.intervals(line);
    equations.clear();
    equations.add(measured.others, x_.data(),
                  [&](Index c, double value) { return measured.values[c] - value; });
    equations.apply(intervals.others, x_.data(), values);
    const Picks violated = find_shallow(intervals, values, -std::numeric_limits<double>::min());
    equations.add(violated, nullptr,
                  [&](Index c, double) { return bound(intervals, values, c).shortfall(0); });
  }

  // Solves the equations for the step's direction.
  Aim aim(Index line, double* direction) {
    double penalty = 0;
    for (Index k = 0; k < size_; ++k) {
      pull_[k] = sweep_.mean[k] - own(line)[k];
      penalty += sweep_.precision[k] * pull_[k] * pull_[k];
    }
    return {(equations.total() + penalty) / 2,
            equations.solve(sweep_.precision, pull_.data(), direction)};
  }

  // Returns the cells that the longest step could carry across an end. By Cauchy-Schwarz, most need
  // no product with the direction, which is padded with zeros, to be ruled out.
  std::span<const Bound> crossings(Lines::Intervals intervals, const double* values,
                                   const double* direction) {
    constexpr double kLongest = LineSearch::kLongest;
    const double length = std::sqrt(squared_norm(direction, size_));
    const Picks near = find_shallow(intervals, values, kLongest * length * regressors_.longest());
    equations.apply(near, direction, slopes_.data());
    std::size_t count = 0;
    for (Index c = 0; c < std::ssize(near); ++c) {
      const auto [to_lo, to_hi, slope] = bounds_[count] = bound(intervals, values, c, slopes_[c]);
      count += std::min(std::abs(to_lo), std::abs(to_hi)) <= kLongest * std::abs(slope);
    }
    return {bounds_.data(), count};
  }

  void move(Index line, const double* direction, const LineSearch& search) const {
    for (Index k = 0; k < size_; ++k) own(line)[k] += search.length() * direction[k];
    sweep_.out[line] += search.change();
  }

  // Solves a line that has no cells.
  void rest(Index line) const { std::copy_n(sweep_.mean, size_, own(line)), sweep_.out[line] = 0; }

  NormalEquations equations;

 private:
  double* own(Index line) const { return sweep_.own + line * (sweep_.rank + 1); }

  // Lists in found_ the cells that are at most `depth` inside their intervals.
  Picks find_shallow(Lines::Intervals intervals, const double* values, double depth) {
    const Index count = kernels().rows.find_shallow(intervals.lo, intervals.hi, values,
                                                    intervals.others.size(), depth, found_.data());
    for (Index c = 0; c < count; ++c) picks_[c] = intervals.others[found_[c]];
    return {picks_.data(), std::size_t(count)};
  }

  Bound bound(Lines::Intervals intervals, const double* values, Index shallow,
              double slope = 0) const {
    const Index c = found_[shallow];
    return {intervals.lo[c] - values[c], intervals.hi[c] - values[c], slope};
  }

  const HalfSweep& sweep_;
  const Regressors& regressors_;
  int steps_;
  Index size_;
  Scratch<double> x_, direction_, pull_;
  Buffer<Bound> bounds_;
  Buffer<std::int32_t> found_, picks_;
  Buffer<double> values_, slopes_;
};

// Solves lines whose cells are on all ranks. It takes each stage of a step for many lines at once.
class SharedSolver {
 public:
  SharedSolver(const HalfSweep& sweep, const Regressors& regressors, int steps)
      : sweep_(sweep),
        ranks_(*sweep.ranks),
        lines_(sweep.lines),
        regressors_(regressors),
        steps_(steps),
        width_(regressors.design().width),
        solvers_(make_workers<LineSolver>(sweep, regressors, steps)) {}

  void run() {
    constexpr Index kMostNumbers = 1 << 19;  // Few enough to stay in cache while they are summed.
    const Index record_width = solvers_[0].equations.packed_size();
    in_batches(lines_.count(), record_width, kMostNumbers, [&](Index first, Index end) {
      first_ = first;
      values_ = Buffer<double>(lines_.intervals_before(end) - lines_.intervals_before(first));
      std::vector<Index> active(end - first);
      std::iota(active.begin(), active.end(), first);
      for (int step = 1; !active.empty(); ++step) active = take_step(active, step == steps_);
    });
  }

 private:
  static constexpr double kNoCells = -std::numeric_limits<double>::infinity();  // as a curvature

  struct Step {
    Index line;
    const double* direction;
    LineSearch search;
    std::vector<Bound> crossings;
  };

  double* values(Index line) const {
    return values_.data() + (lines_.intervals_before(line) - lines_.intervals_before(first_));
  }

  // Returns each line's padded direction, and then its Aim. One rank solves for each.
  Records aim(const std::vector<Index>& active) {
    const Index packed = solvers_[0].equations.packed_size();
    Records parts(active.size(), packed + 1);  // The equations, and the number of cells.
    deal_out(parts.count, solvers_, [&](LineSolver& solver, Index i) {
      if (i + 1 < parts.count) regressors_.expect(lines_, active[i + 1]);
      parts[i][packed] = cell_count(lines_, active[i]);
      solver.linearise(lines_, active[i], values(active[i]));
      solver.equations.pack(parts[i]);
    });
    const Records sums = ranks_.reduce_scatter(std::move(parts));
    const Index start = ranks_.share_start(active.size());
    Records aims(sums.count, width_ + 2);
    deal_out(sums.count, solvers_, [&](LineSolver& solver, Index i) {
      solver.equations.unpack(sums[i]);
      std::fill_n(aims[i], width_, 0.0);
      const auto [objective, curvature] = solver.aim(active[start + i], aims[i]);
      aims[i][width_] = objective, aims[i][width_ + 1] = sums[i][packed] ? curvature : kNoCells;
    });
    return ranks_.concatenate(std::move(aims));
  }

  // Every rank follows every search, and so has no need to be told the results.
  void search(std::vector<Step*> open) {
    while (!open.empty()) {
      Records parts(open.size(), 3);
      deal_out(parts.count, solvers_, [&](LineSolver&, Index i) {
        const LineSearch& search = open[i]->search;
        const Trial model = ranks_.rank == 0 ? search.model() : Trial{};
        const auto [change, slope, curvature] = corrected(model, search.next(), open[i]->crossings);
        parts[i][0] = change, parts[i][1] = slope, parts[i][2] = curvature;
      });
      const Records sums = ranks_.sum(std::move(parts));
      for (Index i = 0; i < sums.count; ++i)
        open[i]->search.take({sums[i][0], sums[i][1], sums[i][2]});
      std::erase_if(open, [](const Step* step) { return step->search.done(); });
    }
  }

  // Returns the lines that need another.
  std::vector<Index> take_step(const std::vector<Index>& active, bool last) {
    const Records aims = aim(active);
    aims.expect(active.size());
    std::vector<Step> steps;
    steps.reserve(aims.count);
    for (Index i = 0; i < aims.count; ++i) {
      sweep_.out[active[i]] = aims[i][width_];
      const double curvature = aims[i][width_ + 1];
      if (curvature == kNoCells) solvers_[0].rest(active[i]);
      if (curvature > 0)
        steps.push_back({active[i], aims[i], {curvature, sweep_.relaxation, last}, {}});
    }
    std::vector<Step*> open(steps.size());
    deal_out(steps.size(), solvers_, [&](LineSolver& solver, Index i) {
      Step& step = *(open[i] = &steps[i]);
      const auto cells =
          solver.crossings(lines_.intervals(step.line), values(step.line), step.direction);
      step.crossings.assign(cells.begin(), cells.end());
    });
    search(std::move(open));
    std::vector<Index> unfinished;
    for (const Step& step : steps) {
      solvers_[0].move(step.line, step.direction, step.search);
      if (!step.search.last()) unfinished.push_back(step.line);
    }
    return unfinished;
  }

  const HalfSweep& sweep_;
  const Ranks& ranks_;
  const Lines& lines_;
  const Regressors& regressors_;
  int steps_;
  Index width_, first_ = 0;
  std::vector<LineSolver> solvers_;
  Buffer<double> values_;  // of the model, in the intervals of the lines from first_ on
};

}  // namespace

void solve_lines(const HalfSweep& sweep, int steps) {
  const Regressors regressors(sweep, nullptr);
  if (sweep.ranks) return SharedSolver(sweep, regressors, steps).run();
  run_sweep<LineSolver>(sweep, regressors, steps);
}

}  // namespace ivmf
