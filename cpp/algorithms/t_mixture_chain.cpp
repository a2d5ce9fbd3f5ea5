// A sweep of one chain: the rows, and then the parameters. With p columns, their priors are
//
//   precision[k] ~ Wishart(d, (d Σ)⁻¹)    Σ ~ Wishart(d₀, diag(a)⁻¹)    a / d₀ ~ Gamma
//   mean[k] ~ Normal(m, (κ precision[k])⁻¹)    shares ~ Dirichlet
//   effects[term, j] ~ Normal(0, 1 / τ[the term's covariate, j])    τ ~ Gamma
//
// d, d₀, κ and ν are drawn too, so the components share as much as the data allow.
#include "algorithms/t_mixture_row.h"

namespace ivmf {
namespace {

constexpr double kShareCount = 1;      // the Dirichlet's, for each component
constexpr double kCentreVariance = 9;  // of m
constexpr double kLeastFreedom = 2.5, kMostFreedom = 100;
constexpr double kLeastTie = 2, kMostTie = 1e4;  // d - p and d₀ - p, even on the log scale
constexpr double kClosed = -1e12;                // the log of a share that no row can overcome
constexpr double kEffectShape = 0.5, kEffectRate = 0.005;
constexpr double kLeastEffectPrecision = 0.25;  // or an effect that no cell shows has any size

Lanes same(double x) {
  Lanes lanes;
  std::fill_n(lanes.of, kComponents, x);
  return lanes;
}

// The log of the multivariate gamma function of freedom / 2, but for a constant.
double log_gamma(double freedom, Index size) {
  double sum = 0;
  for (Index j = 0; j < size; ++j) sum += std::lgamma((freedom - j) / 2);
  return sum;
}

class Sweeper {
 public:
  Sweeper(const MixtureSweep& sweep, const MixtureChain& chain)
      : sweep_(sweep),
        table_(sweep.table),
        chain_(chain),
        components_(chain.components),
        p_(table_.cols),
        width_(round_up(p_ + 1, kSolvePadding)),
        sampler_(table_),
        scaled_(table_.rows * width_),
        distances_(table_.rows),
        gains_(table_.rows),
        gram_(width_ * width_),
        zeros_(p_),
        matrix_(triangle(p_)),
        root_(triangle(p_)),
        shared_(triangle(p_)),
        vector_(p_),
        offset_(p_),
        pull_(p_) {}

  void run() {
    draw_rows();
    if (!sweep_.warming) draw_freedom();
    draw_weights();
    for (Index term = 0; term < table_.terms; ++term) draw_effects(term);
    draw_effect_precisions();
    // Empty components are integrated out of these two, and drawn afresh right after.
    draw_centre();
    draw_shared_covariance();
    draw_components();
  }

 private:
  bool occupied(int k) const { return !members_[k].empty(); }
  double* scaled(Index i) const { return &scaled_[i * width_]; }

  void draw_rows() {
    sampler_.use(components_);
    for (auto& rows : members_) rows.clear();
    std::vector<RowTask> tasks(table_.rows);
    for (Index i = 0; i < table_.rows; ++i) tasks[i] = {i, chain_.rows.row(i, p_), &random_};
    sampler_.step(tasks, sweep_.warming, [&](Index i, const RowStep& row) {
      distances_[i] = row.distance();
      std::fill(std::copy_n(row.unexplained(), p_, scaled(i)), scaled(i + 1), 0.0);
      members_[chain_.rows.component[i]].push_back(i);
    });
  }

  // A Metropolis step with the weights integrated out, under a prior that is even in log ν.
  void draw_freedom() {
    const double n = table_.rows, now = *components_.freedom;
    const double next = now * std::exp(random_.normal() * std::min(0.5, now / std::sqrt(n)));
    if (next < kLeastFreedom || next > kMostFreedom) return;
    const auto log_density = [&](double nu) {
      double sum = 0;
      for (Index i = 0; i < table_.rows;) {  // One logarithm serves a run of rows.
        double product = 1;
        while (i < table_.rows && product < 1e100) product *= nu + distances_[i++];
        sum += std::log(product);
      }
      return n * (std::lgamma((nu + p_) / 2) - std::lgamma(nu / 2) + nu / 2 * std::log(nu)) -
             (nu + p_) / 2 * sum;
    };
    if (std::log(random_.uniform()) < log_density(next) - log_density(now)) {
      *components_.freedom = next;
    }
  }

  // Scales each row by its gain, the root of its weight.
  void draw_weights() {
    const double nu = *components_.freedom;
    for (Index i = 0; i < table_.rows; ++i) {
      gains_[i] = std::sqrt(2 * random_.gamma((nu + p_) / 2) / (nu + distances_[i]));
      for (Index j = 0; j < p_; ++j) scaled(i)[j] *= gains_[i];
    }
  }

  // `pull_` becomes each component's precision times (x - centres). Returns their products.
  Lanes pull(const double* x, const Lanes* centres) {
    Lanes distance;
    kernels_.pull(components_.precisions, p_, x, centres, offset_.data(), pull_.data(), &distance);
    return distance;
  }

  static double dot(const Lanes& a, const Lanes& b) {
    return std::inner_product(a.of, a.of + kComponents, b.of, 0.0);
  }

  // Redraws x, which has independent normal priors about 0. The likelihood's precision is that of
  // the components times `weights`, and its gradient at x is minus `pull_` times `pulls`.
  template <class Prior>
  void redraw(double* x, const Lanes& weights, const Lanes& pulls, Prior precision) {
    for (Index i = 0; i < p_; ++i) {
      double* row = &gram_[i * width_];
      for (Index j = 0; j <= i; ++j) row[j] = dot(weights, components_.precisions[triangle(i) + j]);
      row[i] += precision(i);
      gram_[p_ * width_ + i] = -dot(pulls, pull_[i]) - precision(i) * x[i];
    }
    std::vector<double> noise(p_);
    for (double& z : noise) z = random_.normal();
    kernels().rows.solve(gram_.data(), p_, width_, noise.data(), step_.data());
    for (Index j = 0; j < p_; ++j) x[j] += step_[j];
  }

  void draw_effects(Index term) {
    const auto for_each_row = [&](auto visit) {
      for (Index i = 0; i < table_.rows; ++i) {
        const double regressor = table_.covariates[i * table_.terms + term];
        if (regressor != 0) visit(i, regressor * gains_[i]);
      }
    };
    Lanes weights = {};
    std::fill_n(vector_.data(), p_, Lanes{});
    for_each_row([&](Index i, double regressor) {
      const int k = chain_.rows.component[i];
      weights.of[k] += regressor * regressor;
      for (Index j = 0; j < p_; ++j) {
        vector_[j].of[k] += regressor * (scaled(i)[j] - gains_[i] * components_.means[j].of[k]);
      }
    });
    pull(zeros_.data(), vector_.data());
    const double* precisions = chain_.effect_precisions + sweep_.groups[term] * p_;
    redraw(components_.effects + term * p_, weights, same(1),
           [&](Index j) { return precisions[j]; });
    for_each_row([&](Index i, double regressor) {
      for (Index j = 0; j < p_; ++j) scaled(i)[j] -= regressor * step_[j];
    });
  }

  void draw_effect_precisions() {
    for (Index group = 0; group < sweep_.group_count; ++group) {
      for (Index j = 0; j < p_; ++j) {
        double shape = kEffectShape, rate = kEffectRate;
        for (Index term = 0; term < table_.terms; ++term) {
          const double effect = components_.effects[term * p_ + j];
          if (sweep_.groups[term] == group) shape += 0.5, rate += effect * effect / 2;
        }
        chain_.effect_precisions[group * p_ + j] =
            std::max(random_.gamma(shape) / rate, kLeastEffectPrecision);
      }
    }
  }

  Lanes where_occupied(double x) const {
    Lanes lanes;
    for (int k = 0; k < kComponents; ++k) lanes.of[k] = occupied(k) ? x : 0;
    return lanes;
  }

  // κ, whose prior is exponential, and m.
  void draw_centre() {
    const Lanes ones = where_occupied(1), distances = pull(chain_.centre, components_.means);
    double& kappa = chain_.shrinkage->means;
    if (!sweep_.warming) {
      kappa = random_.gamma(1 + sum(ones) * p_ / 2) / (1 + dot(ones, distances) / 2);
    }
    const Lanes weights = where_occupied(kappa);
    redraw(chain_.centre, weights, weights, [](Index) { return 1 / kCentreVariance; });
  }

  // Given the factor L in `matrix_`, draws Wishart(freedom, (LᵀL)⁻¹) for the lanes from `first` to
  // `end` by Bartlett's method, as G Gᵀ. G stays in `root_`.
  void draw_wishart(const Lanes& freedom, int first, int end, Lanes* out) {
    std::fill_n(root_.data(), triangle(p_), Lanes{});
    for (int k = first; k < end; ++k) {
      for (Index i = 0; i < p_; ++i) {
        Lanes* row = &root_[triangle(i)];
        for (Index j = 0; j < i; ++j) row[j].of[k] = random_.normal();
        row[i].of[k] = std::sqrt(2 * random_.gamma((freedom.of[k] - i) / 2));
      }
    }
    kernels_.divide(matrix_.data(), p_, root_.data());
    kernels_.square(root_.data(), p_, out);
  }

  // The strength in lane 0, and in the others its rivals, which are spread about a common random
  // point. Choosing among them by density is then a valid move (Tjelmeland, 2004).
  Lanes rivals(double strength, double step) {
    if (sweep_.warming) return same(strength);
    const double hub = strength * std::exp(step * random_.normal());
    Lanes shrinkage = same(strength);
    for (int k = 1; k < kComponents; ++k) shrinkage.of[k] = hub * std::exp(step * random_.normal());
    return shrinkage;
  }

  // d and d₀ with Σ integrated out, then Σ, and then a.
  void draw_shared_covariance() {
    const Lanes ones = where_occupied(1);
    const double count = sum(ones);
    Lanes log_roots, log_weights, freedom, odds;
    std::copy_n(components_.precisions, triangle(p_), matrix_.data());
    kernels_.factor(matrix_.data(), p_);
    kernels_.log_determinant(matrix_.data(), p_, &log_roots);
    const double log_precisions = dot(ones, log_roots);

    Shrinkage& shrinkage = *chain_.shrinkage;
    const double step = 1 / (1 + 0.25 * p_);
    const Lanes own = rivals(shrinkage.covariances, step),
                prior = rivals(shrinkage.diagonal, 2 * step);
    for (Index c = 0; c < triangle(p_); ++c) {
      const double total = dot(ones, components_.precisions[c]);
      for (int k = 0; k < kComponents; ++k) matrix_[c].of[k] = (p_ + own.of[k]) * total;
    }
    double log_diagonal = 0;
    for (Index j = 0; j < p_; ++j) {
      for (int k = 0; k < kComponents; ++k) {
        matrix_[packed(j, j)].of[k] += (p_ + prior.of[k]) * chain_.diagonal[j];
      }
      log_diagonal += std::log(chain_.diagonal[j]);
    }
    kernels_.factor(matrix_.data(), p_);
    kernels_.log_determinant(matrix_.data(), p_, &log_roots);
    for (int k = 0; k < kComponents; ++k) {
      const double d = p_ + own.of[k], d0 = p_ + prior.of[k];
      const auto [least, most] = std::minmax(own.of[k], prior.of[k]);
      freedom.of[k] = count * d + d0;
      log_weights.of[k] =
          least < kLeastTie || most > kMostTie
              ? -INFINITY
              : d * log_precisions + count * (d * p_ / 2 * std::log(d) - log_gamma(d, p_)) +
                    d0 / 2 * (p_ * std::log(d0) + log_diagonal) - log_gamma(d0, p_) +
                    log_gamma(freedom.of[k], p_) - freedom.of[k] * log_roots.of[k];
    }
    const Lanes none = {};
    kernels_.odds(&log_weights, &none, 0, 1, &none, &odds);
    const int k = choose(odds, random_);
    shrinkage.covariances = own.of[k], shrinkage.diagonal = prior.of[k];

    draw_wishart(freedom, k, k + 1, matrix_.data());
    for (Index c = 0; c < triangle(p_); ++c) shared_[c] = matrix_[c].of[k];
    const double d0 = p_ + shrinkage.diagonal;
    for (Index j = 0; j < p_; ++j) {
      chain_.diagonal[j] = random_.gamma(1 + d0 / 2) / (1e-6 + d0 * shared_[packed(j, j)] / 2);
    }
  }

  // Each component's normal-Wishart posterior, and the shares.
  void draw_components() {
    const double d = p_ + chain_.shrinkage->covariances, kappa = chain_.shrinkage->means;
    const double* m = chain_.centre;
    Lanes freedom, shares;
    for (int k = 0; k < kComponents; ++k) {
      const Index size = std::ssize(members_[k]);
      const double total = kappa + add_up(members_[k]), *sums = &gram_[p_ * width_];
      for (Index i = 0; i < p_; ++i) {
        step_[i] = components_.means[i].of[k] = (sums[i] + kappa * m[i]) / total;
        Lanes* row = &matrix_[triangle(i)];
        for (Index j = 0; j <= i; ++j) {
          row[j].of[k] = d * shared_[triangle(i) + j] + gram_[i * width_ + j] +
                         kappa * m[i] * m[j] - total * step_[i] * step_[j];
        }
        row[i].of[k] += (total + size) / 2 * sweep_.rounding[i];
        vector_[i].of[k] = random_.normal() / std::sqrt(total);
      }
      freedom.of[k] = d + size, shares.of[k] = random_.gamma(kShareCount + size);
    }
    kernels_.factor(matrix_.data(), p_);
    draw_wishart(freedom, 0, kComponents, components_.precisions);
    kernels_.solve_transposed(root_.data(), p_, vector_.data());
    kernels_.log_determinant(root_.data(), p_, components_.log_weights);
    for (int k = 0; k < kComponents; ++k) {
      for (Index j = 0; j < p_; ++j) components_.means[j].of[k] += vector_[j].of[k];
      const bool closed = sweep_.warming && !occupied(k);
      components_.log_weights->of[k] += closed ? kClosed : std::log(shares.of[k]);
    }
  }

  // Leaves the rows' weighted products and sums in `gram_`, and returns their total weight.
  double add_up(const std::vector<std::int32_t>& rows) {
    constexpr Index kChunk = 64;
    std::fill_n(gram_.data(), width_ * width_, 0.0);
    double total = 0, gains[kChunk];
    for (Index start = 0; start < std::ssize(rows); start += kChunk) {
      const Index count = std::min(kChunk, std::ssize(rows) - start);
      for (Index c = 0; c < count; ++c) gains[c] = gains_[rows[start + c]];
      total += kernels().rows.add_gram(
          {{scaled_.data(), p_, width_}, &rows[start], nullptr, gains, count, 0}, gram_.data());
    }
    return total;
  }

  const MixtureSweep& sweep_;
  const Table& table_;
  const MixtureChain& chain_;
  const Components& components_;
  Index p_, width_;
  LaneKernels kernels_ = kernels().lanes;
  Random random_{chain_.seed, static_cast<std::uint64_t>(sweep_.number)};
  RowSampler sampler_;
  std::vector<std::int32_t> members_[kComponents];
  Buffer<double> scaled_;  // rows x width: what the covariates leave, times the row's gain
  std::vector<double> distances_, gains_;
  Buffer<double> gram_;
  std::vector<double> zeros_, step_ = zeros_;
  Buffer<Lanes> matrix_, root_;
  std::vector<double> shared_;  // Σ
  Buffer<Lanes> vector_, offset_, pull_;
};

}  // namespace

void sweep_mixture(const MixtureSweep& sweep, std::span<const MixtureChain> chains, int threads) {
  const double operations =
      8.0 * (sweep.table.rows + 100) * (sweep.table.cols + 20) * chains.size();
  share_out(std::ssize(chains), team_size(threads, operations), [&](Index first, Index end) {
    for (Index c = first; c < end; ++c) Sweeper(sweep, chains[c]).run();
  });
}

}  // namespace ivmf
