// One Gibbs step for one row of a mixture of multivariate t. The row's component and weight are
// drawn with its missing values integrated out, so a drawn one never holds the row in one
// component.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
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

class RowSampler {
 public:
  // Where a step writes the normal distribution of each cell that is not measured.
  struct Record {
    float *centres, *spreads;
    Index stride;
  };

  explicit RowSampler(const Table& table)
      : table_(table),
        cols_(table.cols),
        means_(cols_),
        precisions_(triangle(cols_)),
        offset_(cols_),
        pull_(cols_),
        factor_(triangle(cols_)),
        shift_(cols_),
        shock_(cols_),
        variances_(cols_),
        base_(cols_),
        x_(cols_),
        missing_(cols_),
        intervals_(cols_),
        place_(cols_),
        inverse_(cols_),
        moves_(cols_) {}

  // Copies the parameters to cache lines of their own.
  void use(const Components& components) {
    std::copy_n(components.means, cols_, means_.data());
    std::copy_n(components.precisions, triangle(cols_), precisions_.data());
    log_weights_ = *components.log_weights;
    freedom_ = *components.freedom, effects_ = components.effects;
    for (Index j = 0; j < cols_; ++j) {
      for (int k = 0; k < kComponents; ++k) variances_[j].of[k] = 1 / precision(j, j, k);
    }
  }

  // Puts each value at the point of its cell that is nearest the centre.
  void start(Index i, RowState state) const {
    for (Index j = 0; j < cols_; ++j) {
      state.values[j] = table_.evidence(i, j).nearest(0);
      state.outlier[j] = false;
    }
    *state.component = 0;
  }

  // Returns the row's squared Mahalanobis distance from its component's mean.
  double step(Index i, RowState state, Random& random, bool keep_component = false,
              const Record* record = nullptr) {
    load(i, state.values);
    advance(state, random, keep_component, record);
    return std::max(distance_.of[*state.component], 0.0);
  }

  // The last row's values, less what its covariates explain.
  const double* unexplained() const { return x_.data(); }

 private:
  Evidence cell(Index j) const { return {lo_[j], hi_[j]}; }
  double precision(Index i, Index j, int k) const { return precisions_[packed(i, j)].of[k]; }

  // That of the gamma distribution of the row's weight, with missing values integrated out.
  double shape() const { return (freedom_ + cols_ - missing_count_) / 2; }

  void pull() {
    kernels_.pull(precisions_.data(), cols_, x_.data(), means_.data(), offset_.data(), pull_.data(),
                  &distance_);
  }

  void load(Index i, const double* values) {
    lo_ = table_.lo + i * cols_, hi_ = table_.hi + i * cols_;
    std::fill(base_.begin(), base_.end(), 0.0);
    for (Index term = 0; term < table_.terms; ++term) {
      const double weight = table_.covariates[i * table_.terms + term];
      if (weight == 0) continue;
      for (Index j = 0; j < cols_; ++j) base_[j] += weight * effects_[term * cols_ + j];
    }
    for (Index j = 0; j < cols_; ++j) x_[j] = values[j] - base_[j];
    pull();
  }

  void advance(RowState state, Random& random, bool keep_component, const Record* record) {
    if (table_.witnesses != Witnesses::kNone) review_outliers(state, random);
    integrate_missing(state.outlier);
    if (!keep_component) {
      Lanes odds;
      weigh_components(odds);
      *state.component = choose(odds, random);
    }
    const int k = *state.component;
    const double spread = std::sqrt((freedom_ + distance_.of[k]) / 2 / random.gamma(shape()));
    if (record) record_missing(k, spread, *record);
    draw_missing(k, spread, random);
    draw_intervals(k, spread, random, record);
    for (Index a = 0; a < missing_count_; ++a)
      state.values[missing_[a]] = x_[missing_[a]] + base_[missing_[a]];
    for (Index a = 0; a < interval_count_; ++a) {
      const Index j = intervals_[a];
      state.values[j] = cell(j).nearest(x_[j] + base_[j]);
    }
  }

  // Reviews the outliers and, of the others, only the most strained one, since it makes
  // the rest look bad. A cell's strain is the part of the distance that it alone causes.
  void review_outliers(RowState state, Random& random) {
    constexpr double kLeast = 12;  // squared deviations, under which a cell is taken to be sound
    const int k = *state.component;
    double most = kLeast * (freedom_ + distance_.of[k]) / (freedom_ + cols_ - 1 + kLeast);
    Index worst = -1;
    for (Index j = 0; j < cols_; ++j) {
      const double strain = pull_[j].of[k] * pull_[j].of[k] * variances_[j].of[k];
      if (state.outlier[j]) [[unlikely]] {
        review(j, state, random);
      } else if (strain > most && cell(j).is_exact()) [[unlikely]] {
        worst = j, most = strain;
      }
    }
    if (worst < 0) return;
    const Index measured =
        std::transform_reduce(lo_, lo_ + cols_, hi_, Index{0}, std::plus(), std::equal_to());
    if (may_be_outliers(1 + std::count(state.outlier, state.outlier + cols_, true), measured)) {
      review(worst, state, random);
    }
  }

  // Draws whether a measured cell is an outlier, with the component, the weight and the cells that
  // are no witnesses integrated out.
  void review(Index j, RowState state, Random& random) {
    const auto suppose = [&](bool outlier) {
      state.outlier[j] = outlier, state.values[j] = lo_[j];
      x_[j] = outlier ? means_[j].of[*state.component] : lo_[j] - base_[j];
      pull();
    };
    const auto log_density = [&](bool outlier) {
      suppose(outlier);
      integrate_missing(state.outlier, table_.witnesses == Witnesses::kMeasured);
      Lanes odds;
      const double top = weigh_components(odds);
      return top + std::log(sum(odds)) + std::lgamma(shape()) -
             shape() * std::log(std::numbers::pi);
    };
    const double with = log_density(false), without = log_density(true);
    suppose(draw_outlier(lo_[j], with - without, random));
  }

  void sort_cells(const bool* outlier, bool ignore_intervals) {
    Index missing = 0, intervals = 0, hidden = 0;
    for (Index j = 0; j < cols_; ++j) {
      const bool open = !cell(j).is_exact(),
                 absent = cell(j).is_missing() | (open & ignore_intervals);
      missing_[missing] = intervals_[intervals] = j, place_[j] = hidden;
      missing += absent | outlier[j], intervals += open & !absent, hidden += open;
    }
    missing_count_ = missing, interval_count_ = intervals;
  }

  // With the missing values' block of the precision as LᵀL, leaves L⁻ᵀ pull in `shift_`. Its
  // squared length is the part of the distance that is due to their present values.
  void integrate_missing(const bool* outlier, bool ignore_intervals = false) {
    sort_cells(outlier, ignore_intervals);
    for (Index a = 0; a < missing_count_; ++a) {
      const Lanes* row = &precisions_[triangle(missing_[a])];
      for (Index b = 0; b <= a; ++b) factor_[triangle(a) + b] = row[missing_[b]];
      shift_[a] = pull_[missing_[a]];
    }
    kernels_.factor(factor_.data(), missing_count_);
    kernels_.solve_transposed(factor_.data(), missing_count_, shift_.data());
    Lanes left = distance_;
    for (Index a = 0; a < missing_count_; ++a) {
      for (int k = 0; k < kComponents; ++k) left.of[k] -= shift_[a].of[k] * shift_[a].of[k];
    }
    for (int k = 0; k < kComponents; ++k) distance_.of[k] = std::max(left.of[k], 0.0);
  }

  // Returns the log of the factor that was taken out of the odds.
  double weigh_components(Lanes& odds) const {
    Lanes weights, base;
    kernels_.log_determinant(factor_.data(), missing_count_, &weights);
    for (int k = 0; k < kComponents; ++k) {
      weights.of[k] = log_weights_.of[k] - weights.of[k], base.of[k] = freedom_ + distance_.of[k];
    }
    return kernels_.odds(&weights, shape(), &base, &odds);
  }

  // Each missing value's distribution with the others integrated out, from one row of L⁻¹.
  void record_missing(int k, double spread, const Record& record) {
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
      write(record, j, x_[j] - shift, spread * std::sqrt(variance));
    }
  }

  void write(const Record& record, Index j, double centre, double spread) const {
    record.centres[place_[j] * record.stride] = centre + base_[j];
    record.spreads[place_[j] * record.stride] = spread;
  }

  void draw_missing(int k, double spread, Random& random) {
    for (Index a = 0; a < missing_count_; ++a) {
      const double noise = spread * random.normal();
      shock_[a] = same(noise - shift_[a].of[k]), distance_.of[k] += noise * noise;
    }
    kernels_.solve(factor_.data(), missing_count_, shock_.data());
    for (Index a = 0; a < missing_count_; ++a) move(missing_[a], shock_[a].of[k], k);
  }

  // Keeps the intervals' pull up to date.
  void move(Index j, double step, int k) {
    x_[j] += step;
    for (Index a = 0, count = interval_count_; a < count; ++a) {
      pull_[intervals_[a]].of[k] += step * precision(j, intervals_[a], k);
    }
  }

  // One cell at a time, and half the time all together: cells that nearly repeat each other hold
  // each other still in the first kind of move.
  void draw_intervals(int k, double spread, Random& random, const Record* record) {
    // Along a line, the distance is a parabola with this slope and curvature (both halved).
    const auto draw_step = [&](double slope, double curvature, Evidence room) {
      const double inverse = 1 / curvature, scale = spread * std::sqrt(inverse), rate = 1 / scale;
      const double centre = -slope * inverse;
      const auto in_deviations = [&](double step) { return (step - centre) * rate; };
      const double step = centre + scale * room.map(in_deviations).draw(random);
      distance_.of[k] += step * (2 * slope + step * curvature);
      return step;
    };
    // The line on which all move together is found from the same entries of the precision.
    double slope = 0, curvature = 0, least = -INFINITY, most = INFINITY;
    for (Index a = 0; a < interval_count_; ++a) {
      const Index j = intervals_[a];
      const Lanes* row = &precisions_[triangle(j)];
      const double own = row[j].of[k], variance = variances_[j].of[k];
      double pull = pull_[j].of[k], ties = 0;
      for (Index b = 0; b < a; ++b) {
        const double tie = row[intervals_[b]].of[k];
        pull += tie * moves_[b], ties += tie;
      }
      if (record) write(*record, j, x_[j] - pull * variance, spread * std::sqrt(variance));
      const Evidence room = cell(j).map([&](double value) { return value - base_[j] - x_[j]; });
      const double step = moves_[a] = draw_step(pull, own, room);
      x_[j] += step;
      slope += pull + step * (own + ties), curvature += own + 2 * ties;
      least = std::max(least, room.lo - step), most = std::min(most, room.hi - step);
    }
    if (interval_count_ < 2 || random.below(2) == 0) return;
    const double step = draw_step(slope, curvature, {least, most});
    for (Index a = 0; a < interval_count_; ++a) x_[intervals_[a]] += step;
  }

  const Table& table_;
  Index cols_;
  LaneKernels kernels_ = kernels().lanes;
  Buffer<Lanes> means_, precisions_, offset_, pull_, factor_, shift_, shock_, variances_;
  Lanes log_weights_, distance_;
  double freedom_ = 0;
  const double *effects_ = nullptr, *lo_ = nullptr, *hi_ = nullptr;
  std::vector<double> base_, x_;
  std::vector<Index> missing_, intervals_, place_;
  std::vector<double> inverse_, moves_;
  Index missing_count_ = 0, interval_count_ = 0;
};

}  // namespace ivmf
