// What ALS and Gibbs sampling share: the regressors, one line's normal equations, and the loop.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "algorithms/row_solve.h"
#include "base/buffer.h"
#include "kernels/dispatch.h"

namespace ivmf {

// The other factor as the kernels read it, whitened: each row is scaled by its `gain`, the square
// root of its noise precision. A cell's scaled value is design row · x + offset.
class Regressors {
 public:
  Regressors(const HalfSweep& sweep, const double* precision)
      : size_(sweep.rank + sweep.biases),
        width_(round_up(size_ + 1, kSolvePadding)),
        far_(sweep.length * width_ * sizeof(double) > (4 << 20)),
        rows_(sweep.length * width_),
        scalars_(sweep.length) {
    const Index length = sweep.length, rank = sweep.rank;
#pragma omp parallel for num_threads(team_size(sweep.threads, 2.0 * length * width_))
    for (Index j = 0; j < length; ++j) {
      const double gain = precision ? std::sqrt(precision[j]) : 1;
      const double* from = sweep.other + j * (rank + 1);
      double* to = &rows_[j * width_];
      for (Index k = 0; k < rank; ++k) to[k] = gain * from[k];
      std::fill(to + rank, to + width_, 0.0);
      if (sweep.biases) to[rank] = gain;
      scalars_[j] = {gain, gain * from[rank]};
    }
  }

  Design design() const { return {rows_.data(), size_, width_}; }
  double gain(Index j) const { return scalars_[j].gain; }
  double offset(Index j) const { return scalars_[j].offset; }

  // Whether the rows are too many for the cache, so that it pays to ask for one ahead of its use.
  bool far() const { return far_; }
  void prefetch(Index j) const {
    for (Index k = 0; k < width_; k += kSolvePadding) {
      __builtin_prefetch(&rows_[j * width_ + k], 0, 2);
    }
    __builtin_prefetch(&scalars_[j], 0, 2);
  }

 private:
  struct Scalars {
    double gain, offset;
  };
  Index size_, width_;
  bool far_;
  Buffer<double> rows_;
  Buffer<Scalars> scalars_;
};

// A short vector of zeros, on cache lines that no other thread writes to.
class Scratch : public std::span<double> {
 public:
  explicit Scratch(Index size) : memory_(round_up(size, 16) + 16) {
    std::span<double>::operator=({memory_.data(), std::size_t(size)});
    std::fill(begin(), end(), 0.0);
  }

 private:
  Buffer<double> memory_;
};

// One thread's workspace for G x = b.
class NormalEquations {
 public:
  explicit NormalEquations(const Regressors& regressors)
      : regressors_(regressors),
        design_(regressors.design()),
        gram_(design_.width * design_.width),
        factors_(design_.width * design_.width),
        chunk_(kGramChunk * design_.width),
        targets_(kGramChunk) {
    std::fill_n(chunk_.data(), kGramChunk * design_.width, 0.0);
  }

  void clear() { std::fill_n(gram_.data(), design_.width * design_.width, 0.0); }

  // out[c] = design row picks[c] · x
  void apply(std::span<const std::int32_t> picks, const double* x, double* out) const {
    kernels_.apply(design_, picks.data(), picks.size(), x, out);
  }

  // Adds one equation for each pick, whose right side is target(c, design row · x). Without `x` the
  // product is not computed, and is passed as 0.
  template <class Target>
  void add(std::span<const std::int32_t> picks, const double* x, Target target) {
    for (Index start = 0; start < std::ssize(picks); start += kGramChunk) {
      const auto chunk = picks.subspan(start, std::min(kGramChunk, std::ssize(picks) - start));
      if (x) apply(chunk, x, targets_.data());
      for (Index c = 0; c < std::ssize(chunk); ++c) {
        if (regressors_.far() && start + c + kGramChunk < std::ssize(picks)) {
          regressors_.prefetch(picks[start + c + kGramChunk]);
        }
        targets_[c] = target(start + c, x ? targets_[c] : 0);
      }
      kernels_.add_gram(design_, chunk.data(), targets_.data(), chunk.size(), chunk_.data(),
                        gram_.data());
    }
  }

  // The sum of the squared right sides.
  double total() const { return gram_[design_.size * (design_.width + 1)]; }

  // The sum of the squared residuals at x.
  double residual(const double* x) const {
    const double* b = &gram_[design_.size * design_.width];
    double sum = total();
    for (Index i = 0; i < design_.size; ++i) {
      const double* row = &gram_[i * design_.width];
      double below = 0;
      for (Index j = 0; j < i; ++j) below += row[j] * x[j];
      sum += x[i] * (2 * (below - b[i]) + row[i] * x[i]);
    }
    return std::max(sum, 0.0);
  }

  // Minimises weight * residual(x) + Σ precision (x - mean)², or with `noise` draws from the
  // Gaussian that this defines. Returns the fall of that objective from x = 0 to its minimum.
  double solve(double weight, const double* precision, const double* mean, const double* noise,
               double* x) {
    // A ridge at the level of rounding keeps the pivots positive when the penalty is nearly zero.
    constexpr double kDamping = 1e-13, kTiny = 1e-200;
    const auto [_, size, width] = design_;
    for (Index k = 0; k < (size + 1) * width; ++k) factors_[k] = weight * gram_[k];
    for (Index k = 0; k < size; ++k) {
      double& diagonal = factors_[k * (width + 1)];
      diagonal += precision[k] + kDamping * diagonal + kTiny;
      factors_[size * width + k] += precision[k] * mean[k];
    }
    return kernels_.solve(factors_.data(), size, width, noise, x);
  }

 private:
  const Regressors& regressors_;
  Design design_;
  SolveKernels kernels_ = kernels().rows;
  Buffer<double> gram_, factors_, chunk_, targets_;
};

// Calls workers[thread](lines, line) for every line of a run.
template <class Worker>
void for_each_line(const Lines& lines, Index rank, std::vector<Worker>& workers, const Poll& poll) {
  constexpr double kOperationsPerPoll = 2e9, kOperationsPerTask = 2e5;
  const double width = rank + 4;
  const auto operations = [&](Index from, Index to) {
    const Index cells = lines.cells_before(to) - lines.cells_before(from);
    return (cells + width * (to - from)) * width * width;
  };
  // The end of the most lines, but at least one, that fit a budget of operations.
  const auto end_of = [&](Index from, Index limit, double budget) {
    Index low = from + 1, high = limit;
    while (low < high) {
      const Index middle = (low + high + 1) / 2;
      operations(from, middle) <= budget ? low = middle : high = middle - 1;
    }
    return low;
  };

  const int team = team_size(workers.size(), operations(lines.first(), lines.end()) / 8);
  for (Index start = lines.first(); start < lines.end();) {
    const Index stop = end_of(start, lines.end(), kOperationsPerPoll * team);
    std::vector<Index> tasks = {start};
    while (tasks.back() < stop) tasks.push_back(end_of(tasks.back(), stop, kOperationsPerTask));
#pragma omp parallel for schedule(dynamic) num_threads(team)
    for (std::size_t task = 1; task < tasks.size(); ++task) {
      for (Index line = tasks[task - 1]; line < tasks[task]; ++line)
        workers[thread_number()](lines, line);
    }
    poll();
    start = stop;
  }
}

// Updates every line of the sweep. Each thread has its own Worker(sweep, arguments...).
template <class Worker, class... Arguments>
void run_sweep(const HalfSweep& sweep, const Arguments&... arguments) {
  std::vector<Worker> workers;
  for (int thread = 0; thread < sweep.threads; ++thread) workers.emplace_back(sweep, arguments...);
  for (const Lines* lines : sweep.runs) for_each_line(*lines, sweep.rank, workers, sweep.poll);
}

}  // namespace ivmf
