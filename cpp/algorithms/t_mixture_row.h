// Gibbs steps for rows of a mixture of multivariate t. A row's component and weight are drawn with
// its missing values integrated out, so a drawn one never holds the row in one component.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

#include "algorithms/t_mixture.h"
#include "base/buffer.h"
#include "base/evidence.h"
#include "base/random.h"
#include "kernels/dispatch.h"

namespace ivmf {

inline double sum(const Lanes& x) { return std::accumulate(x.of, x.of + kComponents, 0.0); }

// A lane, with a chance in proportion to its odds.
inline int choose(const Lanes& odds, Random& random) {
  double left = random.uniform() * sum(odds);
  int lane = 0;
  for (int k = 0; k + 1 < kComponents; ++k) lane += (left -= odds.of[k]) > 0;
  return lane;
}

// One draw of the parameters, on cache lines of its own.
struct Mixture {
  explicit Mixture(Index cols)
      : cols(cols), means(cols), precisions(triangle(cols)), deviations(cols) {}

  void assign(const Components& components) {
    std::copy_n(components.means, cols, means.data());
    std::copy_n(components.precisions, triangle(cols), precisions.data());
    log_weights = *components.log_weights;
    freedom = *components.freedom, effects = components.effects;
    for (Index j = 0; j < cols; ++j) {
      for (int k = 0; k < kComponents; ++k) deviations[j].of[k] = 1 / std::sqrt(precision(j, j, k));
    }
  }

  double precision(Index i, Index j, int k) const { return precisions[packed(i, j)].of[k]; }

  Index cols;
  Buffer<Lanes> means, precisions;
  Buffer<Lanes> deviations;  // of each value given the others, in a row whose weight is 1
  Lanes log_weights;
  double freedom = 0;
  const double* effects = nullptr;
};

// Where a step writes the normal distribution of each cell that is not measured, if anywhere.
struct Record {
  float *centres = nullptr, *spreads = nullptr;
  Index stride = 0;
};

// A step that is to be taken.
struct RowTask {
  Index row;
  RowState state;
  Random* random;
  Record record = {};
};

// The stages of one row's step, in their order.
class RowStep {
 public:
  RowStep(const Table& table, const Mixture& mixture)
      : table_(table),
        mixture_(mixture),
        cols_(table.cols),
        offset_(cols_),
        pull_(cols_),
        factor_(triangle(cols_)),
        shift_(cols_),
        base_(cols_),
        x_(cols_),
        missing_(cols_),
        intervals_(cols_),
        place_(cols_),
        inverse_(cols_),
        moves_(cols_) {}

  void load(const RowTask& task) {
    state_ = task.state, random_ = task.random, record_ = task.record;
    lo_ = table_.lo + task.row * cols_, hi_ = table_.hi + task.row * cols_;
    std::fill(base_.begin(), base_.end(), 0.0);
    for (Index term = 0; term < table_.terms; ++term) {
      const double weight = table_.covariates[task.row * table_.terms + term];
      if (weight == 0) continue;
      for (Index j = 0; j < cols_; ++j) base_[j] += weight * mixture_.effects[term * cols_ + j];
    }
    for (Index j = 0; j < cols_; ++j) x_[j] = state_.values[j] - base_[j];
  }

  void pull() {
    kernels_.pull(mixture_.precisions.data(), cols_, x_.data(), mixture_.means.data(),
                  offset_.data(), pull_.data(), &distance_);
  }

  // Reviews the outliers and, of the others, only the most strained one, since it makes
  // the rest look bad. A cell's strain is the part of the distance that it alone causes.
  void review_outliers() {
    constexpr double kLeast = 12;  // squared deviations, under which a cell is taken to be sound
    const int k = *state_.component;
    const double freedom = mixture_.freedom;
    double most = kLeast * (freedom + distance_.of[k]) / (freedom + cols_ - 1 + kLeast);
    Index worst = -1;
    for (Index j = 0; j < cols_; ++j) {
      const double error = pull_[j].of[k] * mixture_.deviations[j].of[k], strain = error * error;
      if (state_.outlier[j]) [[unlikely]] {
        review(j);
      } else if (strain > most && cell(j).is_exact()) [[unlikely]] {
        worst = j, most = strain;
      }
    }
    if (worst < 0) return;
    const Index measured =
        std::transform_reduce(lo_, lo_ + cols_, hi_, Index{0}, std::plus(), std::equal_to());
    if (may_be_outliers(1 + std::count(state_.outlier, state_.outlier + cols_, true), measured)) {
      review(worst);
    }
  }

  // Lists the values to integrate out, and those to draw inside their intervals.
  void sort_cells(bool ignore_intervals = false) {
    Index missing = 0, intervals = 0, hidden = 0;
    for (Index j = 0; j < cols_; ++j) {
      const bool open = !cell(j).is_exact(),
                 absent = cell(j).is_missing() | (open & ignore_intervals);
      missing_[missing] = intervals_[intervals] = j, place_[j] = hidden;
      missing += absent | state_.outlier[j], intervals += open & !absent, hidden += open;
    }
    missing_count_ = missing, interval_count_ = intervals;
  }

  void integrate_missing() {
    kernels_.marginalise(mixture_.precisions.data(), pull_.data(), missing_.data(), missing_count_,
                         {factor_.data(), shift_.data(), &log_root_, &distance_});
  }

  // Returns the log of the factor that was taken out of the odds.
  double weigh_components() {
    return kernels_.odds(&mixture_.log_weights, &log_root_, shape(), mixture_.freedom, &distance_,
                         &odds_);
  }

  void draw_component() { *state_.component = choose(odds_, *random_); }

  // `spread_` is the inverse root of the row's weight.
  void draw_weight() {
    const double rate = (mixture_.freedom + distance_.of[*state_.component]) / 2;
    spread_ = std::sqrt(rate / random_->gamma(shape()));
  }

  void draw_missing() {
    const int k = *state_.component;
    if (record_.centres) record_missing(k);
    for (Index a = 0; a < missing_count_; ++a) {
      const Index j = missing_[a];
      const Lanes* row = &factor_[triangle(a)];
      const double noise = spread_ * random_->normal();
      double shock = noise - shift_[a].of[k];
      for (Index b = 0; b < a; ++b) shock -= row[b].of[k] * moves_[b];
      move(j, moves_[a] = shock * (1 / row[a].of[k]), k);
      state_.values[j] = x_[j] + base_[j], distance_.of[k] += noise * noise;
    }
  }

  // One cell at a time, and half the time all together: cells that nearly repeat each other hold
  // each other still in the first kind of move.
  void draw_intervals() {
    const int k = *state_.component;
    // Along a line, the distance is a parabola with this slope and curvature (both halved).
    // `deviation` is the inverse root of the curvature.
    const auto draw_step = [&](double slope, double curvature, double deviation, Evidence room) {
      const double centre = -slope * deviation * deviation;
      const double scale = spread_ * deviation, rate = 1 / scale;
      const auto in_deviations = [&](double step) { return (step - centre) * rate; };
      const double step = centre + scale * room.map(in_deviations).draw(*random_);
      distance_.of[k] += step * (2 * slope + step * curvature);
      return step;
    };
    // The line on which all move together is found from the same entries of the precision.
    double slope = 0, curvature = 0, least = -INFINITY, most = INFINITY;
    for (Index a = 0; a < interval_count_; ++a) {
      const Index j = intervals_[a];
      const Lanes* row = &mixture_.precisions[triangle(j)];
      const double own = row[j].of[k], deviation = mixture_.deviations[j].of[k];
      double pull = pull_[j].of[k], ties = 0;
      for (Index b = 0; b < a; ++b) {
        const double tie = row[intervals_[b]].of[k];
        pull += tie * moves_[b], ties += tie;
      }
      if (record_.centres) write(j, x_[j] - pull * deviation * deviation, spread_ * deviation);
      const Evidence room = cell(j).map([&](double value) { return value - base_[j] - x_[j]; });
      const double step = moves_[a] = draw_step(pull, own, deviation, room);
      x_[j] += step;
      slope += pull + step * (own + ties), curvature += own + 2 * ties;
      least = std::max(least, room.lo - step), most = std::min(most, room.hi - step);
    }
    const bool together = interval_count_ > 1 && random_->below(2);
    const double step =
        together ? draw_step(slope, curvature, 1 / std::sqrt(curvature), {least, most}) : 0;
    for (Index a = 0; a < interval_count_; ++a) {
      const Index j = intervals_[a];
      state_.values[j] = cell(j).nearest((x_[j] += step) + base_[j]);
    }
  }

  // The row's squared Mahalanobis distance from its component's mean.
  double distance() const { return std::max(distance_.of[*state_.component], 0.0); }

  // Its values, less what its covariates explain.
  const double* unexplained() const { return x_.data(); }

 private:
  Evidence cell(Index j) const { return {lo_[j], hi_[j]}; }

  // That of the gamma distribution of the row's weight, with missing values integrated out.
  double shape() const { return (mixture_.freedom + cols_ - missing_count_) / 2; }

  // Draws whether a measured cell is an outlier, with the component, the weight and the cells that
  // are no witnesses integrated out.
  void review(Index j) {
    const auto suppose = [&](bool outlier) {
      state_.outlier[j] = outlier, state_.values[j] = lo_[j];
      x_[j] = outlier ? mixture_.means[j].of[*state_.component] : lo_[j] - base_[j];
      pull();
    };
    const auto log_density = [&](bool outlier) {
      suppose(outlier);
      sort_cells(table_.witnesses == Witnesses::kMeasured);
      integrate_missing();
      const double top = weigh_components();
      return top + std::log(sum(odds_)) + std::lgamma(shape()) -
             shape() * std::log(std::numbers::pi);
    };
    const double with = log_density(false), without = log_density(true);
    suppose(draw_outlier(lo_[j], with - without, *random_));
  }

  // Each missing value's distribution with the others integrated out, from one row of L⁻¹.
  void record_missing(int k) {
    for (Index a = 0; a < missing_count_; ++a) {
      const Index j = missing_[a];
      if (cell(j).is_exact()) continue;
      std::fill_n(inverse_.begin(), a, 0.0), inverse_[a] = 1;
      double shift = 0, variance = 0;
      for (Index b = a; b >= 0; --b) {
        const Lanes* row = &factor_[triangle(b)];
        const double entry = inverse_[b] * (1 / row[b].of[k]);
        for (Index c = 0; c < b; ++c) inverse_[c] -= entry * row[c].of[k];
        shift += entry * shift_[b].of[k], variance += entry * entry;
      }
      write(j, x_[j] - shift, spread_ * std::sqrt(variance));
    }
  }

  void write(Index j, double centre, double spread) const {
    const Index place = place_[j] * record_.stride;
    record_.centres[place] = centre + base_[j], record_.spreads[place] = spread;
  }

  // Keeps the intervals' pull up to date.
  void move(Index j, double step, int k) {
    x_[j] += step;
    for (Index a = 0, count = interval_count_; a < count; ++a) {
      pull_[intervals_[a]].of[k] += step * mixture_.precision(j, intervals_[a], k);
    }
  }

  const Table& table_;
  const Mixture& mixture_;
  Index cols_;
  LaneKernels kernels_ = kernels().lanes;
  RowState state_;
  Random* random_ = nullptr;
  Record record_;
  const double *lo_ = nullptr, *hi_ = nullptr;
  Buffer<Lanes> offset_, pull_, factor_, shift_;
  Lanes distance_, log_root_, odds_;
  double spread_ = 0;
  std::vector<double> base_, x_;
  std::vector<Index> missing_, intervals_, place_;
  std::vector<double> inverse_, moves_;
  Index missing_count_ = 0, interval_count_ = 0;
};

// A step is one long chain of divisions, roots and logarithms, which leaves the processor idle. So
// several rows go through each stage before any goes on to the next.
class RowSampler {
 public:
  explicit RowSampler(const Table& table) : table_(table), mixture_(table.cols) {
    for (std::size_t r = 0; r < kTogether; ++r) steps_.emplace_back(table, mixture_);
  }
  RowSampler(const RowSampler&) = delete;

  void use(const Components& components) { mixture_.assign(components); }

  // Takes the steps, which are of different rows, and calls done(row, its RowStep) after each.
  template <class Done>
  void step(std::span<const RowTask> tasks, bool keep_components, Done done) {
    for (std::size_t first = 0; first < tasks.size(); first += kTogether) {
      const auto rows = std::span(steps_).first(std::min(kTogether, tasks.size() - first));
      for (std::size_t r = 0; r < rows.size(); ++r) rows[r].load(tasks[first + r]);
      advance(rows, keep_components);
      for (std::size_t r = 0; r < rows.size(); ++r) done(tasks[first + r].row, rows[r]);
    }
  }

 private:
  static constexpr std::size_t kTogether = 4;

  void advance(std::span<RowStep> rows, bool keep_components) const {
    for (RowStep& row : rows) row.pull();
    if (table_.witnesses != Witnesses::kNone) {
      for (RowStep& row : rows) row.review_outliers();
    }
    for (RowStep& row : rows) row.sort_cells();
    for (RowStep& row : rows) row.integrate_missing();
    if (!keep_components) {
      for (RowStep& row : rows) row.weigh_components();
      for (RowStep& row : rows) row.draw_component();
    }
    for (RowStep& row : rows) row.draw_weight();
    for (RowStep& row : rows) row.draw_missing();
    for (RowStep& row : rows) row.draw_intervals();
  }

  const Table& table_;
  Mixture mixture_;
  std::vector<RowStep> steps_;
};

}  // namespace ivmf
