// Draws from the Gaussians that lines' equations define. One small system is a chain of divisions
// that leaves the processor idle, so each lane of a vector takes a line.
#pragma once

#include "algorithms/normal_equations.h"

namespace ivmf {

class LineDraws {
 public:
  static constexpr int kLines = kComponents;

  explicit LineDraws(Index size)
      : size_(size),
        equations_(NormalEquations::packed_size(size)),
        factor_(triangle(size)),
        precisions_(size),
        means_(size),
        shocks_(size),
        x_(size),
        spare_(2 * size),
        origin_(size) {}

  // A lane keeps its equations until it is given others.
  void set_equations(int lane, const NormalEquations& equations) {
    equations.pack(&equations_[0].of[lane], kLines);
  }

  // The equations count `weight` times. `shocks` are normal, and `x` is the line as it stands.
  void set_line(int lane, double weight, const double* precisions, const double* means,
                const double* shocks, const double* x) {
    weights_.of[lane] = weight;
    for (Index k = 0; k < size_; ++k) {
      precisions_[k].of[lane] = precisions[k], means_[k].of[lane] = means[k];
      shocks_[k].of[lane] = shocks[k], x_[k].of[lane] = x[k];
    }
  }

  // Moves each line `stretch` times the way to a draw from the Gaussian whose energy is
  // weight * Σ residual² + Σ precision (x - mean)².
  void draw(const Lanes& stretch) {
    const Lanes *total = equations_.data(), *gram = total + 1, *b = gram + triangle(size_);
    Lanes* next = spare_.data();
    for (Index at = 0; at < triangle(size_); ++at)
      factor_[at] = each([&](int l) { return weights_.of[l] * gram[at].of[l]; });
    for (Index k = 0; k < size_; ++k) {
      Lanes& diagonal = factor_[triangle(k) + k];
      diagonal = each([&](int l) { return ridged(diagonal.of[l], precisions_[k].of[l]); });
      next[k] = each([&](int l) {
        return weights_.of[l] * b[k].of[l] + precisions_[k].of[l] * means_[k].of[l];
      });
    }
    kernels_.factor(factor_.data(), size_);
    kernels_.solve_transposed(factor_.data(), size_, next);
    for (Index k = 0; k < size_; ++k)
      next[k] = each([&](int l) { return next[k].of[l] + shocks_[k].of[l]; });
    kernels_.solve(factor_.data(), size_, next);

    Lanes rest = *total;  // Σ residual² = xᵀGx + total - 2 b·x
    for (Index k = 0; k < size_; ++k) {
      x_[k] =
          each([&](int l) { return x_[k].of[l] + stretch.of[l] * (next[k].of[l] - x_[k].of[l]); });
      rest = each([&](int l) { return rest.of[l] - 2 * b[k].of[l] * x_[k].of[l]; });
    }
    kernels_.pull(gram, size_, origin_.data(), x_.data(), &spare_[0], &spare_[size_], &squares_);
    squares_ = each([&](int l) { return std::max(squares_.of[l] + rest.of[l], 0.0); });
  }

  // Writes a lane's new line, and returns its Σ residual².
  double take(int lane, double* x) const {
    for (Index k = 0; k < size_; ++k) x[k] = x_[k].of[lane];
    return squares_.of[lane];
  }

 private:
  template <class Value>
  static Lanes each(Value value) {
    Lanes lanes;
    for (int lane = 0; lane < kLines; ++lane) lanes.of[lane] = value(lane);
    return lanes;
  }

  Index size_;
  LaneKernels kernels_ = kernels().lanes;
  Scratch<Lanes> equations_, factor_, precisions_, means_, shocks_, x_, spare_;
  Scratch<double> origin_;
  Lanes weights_ = {}, squares_ = {};
};

}  // namespace ivmf
