// A row's pull, P (x - mean), and its squared distance, from those at an earlier point. Only the h
// hidden cells have moved, by δ, so this takes h² products of lanes in place of cols²:
//
//   pull = pull₀ + P δ,   distance = distance₀ + 2 δ · pull₀ + δ · P δ
#pragma once

#include <vector>

#include "algorithms/t_mixture.h"
#include "base/buffer.h"
#include "kernels/dispatch.h"

namespace ivmf {

class Anchor {
 public:
  Anchor(const Lanes* precisions, Index cols)
      : precisions_(precisions),
        cols_(cols),
        block_(triangle(cols)),
        start_(cols),
        moves_(cols),
        gains_(cols),
        pull_(cols),
        whole_(kComponents * cols * cols),
        now_(cols),
        sums_(cols) {
    for (Index i = 0; i < cols; ++i) {
      for (Index j = 0; j < cols; ++j) {
        for (int k = 0; k < kComponents; ++k) row(k, i)[j] = precisions[packed(i, j)].of[k];
      }
    }
  }

  // Fixes the earlier point, for a row with these ends.
  void set(const double* lo, const double* hi, const double* values, const Lanes* pull,
           const Lanes& distance) {
    hidden_.clear();
    for (Index j = 0; j < cols_; ++j) {
      if (lo[j] < hi[j]) hidden_.push_back(j);
    }
    for (Index a = 0; a < std::ssize(hidden_); ++a) {
      start_[a] = same(values[hidden_[a]]);
      const Lanes* from = precisions_ + triangle(hidden_[a]);
      for (Index b = 0; b <= a; ++b) block_[triangle(a) + b] = from[hidden_[b]];
    }
    std::copy_n(pull, cols_, pull_.data());
    distance_ = distance;
  }

  // Of a measured cell's pull, only the lane of the row's `component` is written.
  void pull(const double* values, int component, Lanes* pull, Lanes& distance) {
    const Index count = std::ssize(hidden_);
    for (Index a = 0; a < count; ++a) now_[a] = values[hidden_[a]];
    kernels().lanes.pull(block_.data(), count, now_.data(), start_.data(), moves_.data(),
                         gains_.data(), &distance);
    std::fill(sums_.begin(), sums_.end(), 0.0);
    for (Index a = 0; a < count; ++a) {
      const double move = moves_[a].of[0], *ties = row(component, hidden_[a]);
      for (Index j = 0; j < cols_; ++j) sums_[j] += move * ties[j];
    }
    for (Index j = 0; j < cols_; ++j) pull[j].of[component] = pull_[j].of[component] + sums_[j];
    Lanes total = distance;
    for (Index a = 0; a < count; ++a) {
      const Lanes before = pull_[hidden_[a]], gain = gains_[a];
      const double twice = 2 * moves_[a].of[0];
      for (int k = 0; k < kComponents; ++k) {
        pull[hidden_[a]].of[k] = before.of[k] + gain.of[k], total.of[k] += twice * before.of[k];
      }
    }
    for (int k = 0; k < kComponents; ++k) distance.of[k] = distance_.of[k] + total.of[k];
  }

 private:
  double* row(int component, Index i) const { return &whole_[(component * cols_ + i) * cols_]; }

  const Lanes* precisions_;
  Index cols_;
  Buffer<Lanes> block_, start_, moves_, gains_;  // among the hidden cells: P, x₀, δ and P δ
  Buffer<Lanes> pull_;
  Lanes distance_;
  Buffer<double> whole_;  // each component's P, unpacked
  std::vector<double> now_, sums_;
  std::vector<Index> hidden_;
};

}  // namespace ivmf
