// Small symmetric systems that may be singular or indefinite.
#pragma once

#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "base/view.h"

namespace ivmf {

using Numbers = std::vector<double>;

inline double inner(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

// A symmetric matrix, of which only the lower triangle is kept up.
struct Symmetric {
  Index size = 0;
  Numbers entries;

  void reset(Index new_size) { size = new_size, entries.assign(size * size, 0); }
  double& operator()(Index i, Index j) { return entries[i * size + j]; }
  double operator()(Index i, Index j) const { return entries[i * size + j]; }

  // Adds weight × v vᵀ to the leading block.
  void add_square(double weight, std::span<const double> v) {
    for (Index i = 0; i < std::ssize(v); ++i) {
      for (Index j = 0; j <= i; ++j) (*this)(i, j) += weight * v[i] * v[j];
    }
  }
};

// A = LLᵀ, for a matrix whose entries are about 1 at most in the directions that it may lack.
//
// An unknown with a negligible pivot depends on the earlier ones, and is left out: solutions are 0
// there. A negative pivot counts as positive, which keeps a Newton step uphill.
class Cholesky {
 public:
  // Factors the leading block of this size.
  void factor(const Symmetric& a, Index size, double negligible) {
    l_.reset(size), inverses_.assign(size, 0), rank_ = 0;
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < i; ++j)
        l_(i, j) = (a(i, j) - inner(row(i, j), row(j, j))) * inverses_[j];
      const double pivot = std::abs(a(i, i) - inner(row(i, i), row(i, i)));
      if (pivot > negligible) inverses_[i] = 1 / std::sqrt(pivot), ++rank_;
    }
  }

  Index rank() const { return rank_; }

  // Of the unknowns that were kept.
  double log_determinant() const {
    double sum = 0;
    for (const double inverse : inverses_) sum -= inverse > 0 ? 2 * std::log(inverse) : 0;
    return sum;
  }

  // x becomes L⁻¹x, whose squared length is xᵀA⁻¹x.
  void whiten(std::span<double> x) const {
    for (Index i = 0; i < l_.size; ++i) x[i] = (x[i] - inner(row(i, i), x)) * inverses_[i];
  }

  // x becomes L⁻ᵀx, which after `whiten` completes a solve.
  void unwhiten(std::span<double> x) const {
    for (Index i = l_.size - 1; i >= 0; --i) {
      x[i] *= inverses_[i];
      for (Index j = 0; j < i; ++j) x[j] -= l_(i, j) * x[i];
    }
  }

  void solve(std::span<double> x) const { whiten(x), unwhiten(x); }

 private:
  std::span<const double> row(Index i, Index length) const {
    return std::span(l_.entries).subspan(i * l_.size, length);
  }

  Symmetric l_;
  Numbers inverses_;  // of the diagonal
  Index rank_ = 0;
};

}  // namespace ivmf
