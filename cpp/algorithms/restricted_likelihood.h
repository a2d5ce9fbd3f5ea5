// What one column's regression maximises: its log likelihood, the term that makes estimates of
// variance those of restricted maximum likelihood (REML), and the log prior of σ.
#pragma once

#include <numbers>

#include "algorithms/cholesky.h"
#include "algorithms/regression.h"
#include "base/buffer.h"
#include "kernels/dispatch.h"

namespace ivmf {

// A pivot of a design's Gram matrix that is under this is rounding error.
constexpr double kDependent = 1e-11;

// M(λ) = Xᵀ (I + λ² ZZᵀ)⁻¹ X, where Z marks the subjects: the information about γ, if the cells
// were exact. It is kept as the parts within and between subjects, which lose no digits as λ grows.
class DesignInformation {
 public:
  void set(const RegressionCells& cells) {
    const Index p = cells.regressors;
    within_.reset(p), counts_.resize(cells.subjects), means_.resize(cells.subjects * p);
    Numbers deviation(p);
    for (Index s = 0; s < cells.subjects; ++s) {
      const Index first = cells.starts[s], end = cells.starts[s + 1];
      double* mean = &means_[s * p];
      counts_[s] = end - first;
      for (Index k = 0; k < p; ++k) {
        const double* x = cells.design + k * cells.stride;
        mean[k] = std::accumulate(x + first, x + end, 0.0) / counts_[s];
      }
      for (Index c = first; c < end; ++c) {
        for (Index k = 0; k < p; ++k) deviation[k] = cells.design[k * cells.stride + c] - mean[k];
        within_.add_square(1, deviation);
      }
    }
  }

  const Symmetric& within() const { return within_; }

  const Cholesky& at(double lambda) {
    const Index p = within_.size;
    whole_ = within_;
    for (Index s = 0; s < std::ssize(counts_); ++s) {
      whole_.add_square(1 / (1 / counts_[s] + lambda * lambda),
                        std::span(means_).subspan(s * p, p));
    }
    factor_.factor(whole_, p, kDependent);
    return factor_;
  }

 private:
  Symmetric within_, whole_;
  Numbers counts_, means_;  // by subject
  Cholesky factor_;
};

// The step of a central difference in λ.
inline double lambda_step(double lambda) { return 1e-3 * (1 + std::abs(lambda)); }

// The parameters, and the objective with its derivatives there.
struct Point {
  Numbers parameters, gradient;
  Symmetric information;
  double value;
};

// One thread's workspace, which holds one column at a time.
class RestrictedLikelihood {
 public:
  explicit RestrictedLikelihood(const Regressions& table)
      : table_(table),
        p_(table.coefficients()),
        room_(round_up(table.samples, kCellPadding)),
        design_(p_ * room_),
        bends_(room_),
        scratch_(likelihood_scratch(room_, p_ + 2)),
        lo_(room_),
        hi_(room_),
        blur_(room_) {}

  // Takes up a column. Returns whether it has enough cells to show a variance. For independent
  // cells of which some are censored, REML's term waits for `restrict`.
  bool load(Index column) {
    gather(column);
    prior_df_ = table_.prior_df[column], prior_squares_ = prior_df_ * table_.prior_variance[column];
    two_sided_ = 0, all_exact_ = true, measured_gram_.reset(p_);
    for (Index c = 0; c < cells_.count; ++c) {
      if (is_two_sided(c)) ++two_sided_, measured_gram_.add_square(1, row(c));
      all_exact_ &= lo_[c] == hi_[c];
    }

    if (two_sided_ < 2 || two_sided_ + prior_df_ <= rank(measured_gram_)) return false;
    gram_ = measured_gram_;
    add_censored(gram_, [](Index) { return 1; });
    rank_ = rank(gram_);
    if (cells_.subjects) {
      design_information_.set(cells_);
      between_rank_ = rank_ - rank(design_information_.within());
      measured_subjects_ = share_of_measured_subjects();
    }
    log_h_power_ = prior_df_;
    if (all_exact_ || cells_.subjects) restrict_by(gram_);
    return true;
  }

  // Sets REML's term. A cell that the last evaluation put far beyond its limit informs no
  // coefficient, and leaves its leverage to the others. One whose mean is at its limit, with a bend
  // of 2/π, counts fully.
  void restrict() {
    Symmetric gram = measured_gram_;
    add_censored(gram,
                 [&](Index c) { return std::clamp(-bends_[c] * std::numbers::pi / 2, 0.0, 1.0); });
    restrict_by(gram);
  }

  const RegressionCells& cells() const { return cells_; }
  Index regressors() const { return p_; }
  Index size() const { return p_ + 1 + (cells_.subjects > 0); }
  bool all_exact() const { return all_exact_; }
  const Cholesky& design_information(double lambda) { return design_information_.at(lambda); }

  // The dimension of what the known cells can estimate, among some orthonormal contrasts.
  Index estimable(std::span<const Numbers> contrasts) {
    if (rank_ == p_) return std::ssize(contrasts);
    Symmetric widened = gram_;
    for (const Numbers& each : contrasts) widened.add_square(1, std::span(each).first(p_));
    return std::ssize(contrasts) - (rank(widened) - rank_);
  }

  void evaluate(Point& at) {
    at.gradient.resize(size()), at.information.reset(size());
    LogLikelihood found{0, at.gradient.data(), at.information.entries.data(), bends_.data()};
    kernels().log_likelihood(cells_, at.parameters.data(), scratch_.data(), found);
    at.value = found.value;
    const auto add = [&](Index k, double value, double slope, double bend) {
      at.value += value, at.gradient[k] += slope, at.information(k, k) -= bend;
    };
    const double h = at.parameters[p_], barrier = std::pow(h * table_.least_sigma, 4);
    add(p_, log_h_power_ * std::log(h), log_h_power_ / h, -log_h_power_ / (h * h));
    add(p_, -prior_squares_ * h * h / 2, -prior_squares_ * h, -prior_squares_);
    add(p_, -barrier, -4 * barrier / h, -12 * barrier / (h * h));
    if (cells_.subjects) {
      const double lambda = at.parameters[p_ + 1], step = lambda_step(lambda);
      const auto term = [&](double x) {
        return -measured_subjects_ * design_information(x).log_determinant() / 2;
      };
      const double below = term(lambda - step), here = term(lambda), above = term(lambda + step);
      add(p_ + 1, here, (above - below) / (2 * step), (above - 2 * here + below) / (step * step));
    }
    // A coefficient that no cell informs then takes no step.
    for (Index k = 0; k < p_; ++k) at.information(k, k) += kDependent;
  }

 private:
  bool is_two_sided(Index c) const { return std::isfinite(hi_[c] - lo_[c]); }

  // Returns a copy of a cell's regressors, which lasts until the next call.
  Numbers& row(Index c) {
    row_.resize(p_);
    for (Index k = 0; k < p_; ++k) row_[k] = design_[k * cells_.stride + c];
    return row_;
  }

  template <class Weight>
  void add_censored(Symmetric& gram, Weight weight) {
    for (Index c = 0; c < cells_.count; ++c) {
      if (!is_two_sided(c)) gram.add_square(weight(c), row(c));
    }
  }

  // REML gives up one degree of freedom for each coefficient, and each cell bears its leverage of
  // that. A censored cell had next to none to give, so only the two-sided cells' shares count.
  // Between subjects, it is the share of the subjects that have such a cell.
  void restrict_by(const Symmetric& gram) {
    double given_up = rank(gram);
    if (two_sided_ < cells_.count) {
      given_up = 0;
      for (Index c = 0; c < cells_.count; ++c) {
        if (is_two_sided(c)) factor_.whiten(row(c)), given_up += inner(row_, row_);
      }
    }
    if (cells_.subjects) given_up += between_rank_ * (measured_subjects_ - given_up / rank_);
    log_h_power_ = prior_df_ - given_up;
  }

  double share_of_measured_subjects() const {
    double measured = 0;
    for (Index s = 0; s < cells_.subjects; ++s) {
      Index c = starts_[s];
      while (c < starts_[s + 1] && !is_two_sided(c)) ++c;
      measured += c < starts_[s + 1];
    }
    return measured / cells_.subjects;
  }

  Index rank(const Symmetric& gram) {
    factor_.factor(gram, p_, kDependent);
    return factor_.rank();
  }

  // Copies the known cells and their rows of the design.
  void gather(Index column) {
    const Index n = table_.samples, shared = table_.regressors, first = column * n;
    const double *lo = table_.lo + first, *hi = table_.hi + first;
    rows_.clear(), starts_.assign(1, 0);
    for (Index s = 0; s < std::max<Index>(table_.subjects, 1); ++s) {
      const Index end = table_.subjects ? table_.starts[s + 1] : n;
      for (Index i = table_.subjects ? table_.starts[s] : 0; i < end; ++i) {
        if (std::isfinite(lo[i]) || std::isfinite(hi[i])) rows_.push_back(i);
      }
      if (std::ssize(rows_) > starts_.back()) starts_.push_back(std::ssize(rows_));
    }
    const Index count = std::ssize(rows_), stride = round_up(count, kCellPadding);
    std::fill_n(design_.data(), p_ * room_, 0);
    for (Numbers* each : {&lo_, &hi_, &blur_}) std::ranges::fill(*each, 0);
    for (Index c = 0; c < count; ++c) {
      const Index i = rows_[c];
      lo_[c] = lo[i], hi_[c] = hi[i];
      blur_[c] = table_.blank[first + i] ? table_.blur[column] : 0;
      for (Index k = 0; k < shared; ++k) design_[k * stride + c] = table_.basis[i * shared + k];
      if (table_.covariate) design_[shared * stride + c] = table_.covariate[first + i];
    }
    // Unless some subject has two known cells, τ cannot be told from σ.
    const Index subjects = std::ssize(starts_) - 1;
    cells_ = {.count = count,
              .stride = stride,
              .regressors = p_,
              .design = design_.data(),
              .lo = lo_.data(),
              .hi = hi_.data(),
              .blur = blur_.data(),
              .subjects = table_.subjects && subjects < count ? subjects : 0,
              .starts = starts_.data()};
  }

  const Regressions& table_;
  const Index p_, room_;
  Buffer<double> design_, bends_, scratch_;
  Numbers lo_, hi_, blur_, row_;
  std::vector<Index> rows_, starts_;
  RegressionCells cells_{};

  Symmetric gram_, measured_gram_;  // of the design of the known cells, and of the two-sided ones
  Cholesky factor_;
  Index rank_ = 0, between_rank_ = 0, two_sided_ = 0;
  bool all_exact_ = false;
  double prior_df_ = 0, prior_squares_ = 0, log_h_power_ = 0, measured_subjects_ = 1;
  DesignInformation design_information_;
};

}  // namespace ivmf
