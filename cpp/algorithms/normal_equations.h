// What ALS and Gibbs sampling share: the regressors, one line's normal equations, and the loop.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "algorithms/row_solve.h"
#include "base/buffer.h"
#include "base/prefetch.h"
#include "kernels/dispatch.h"

namespace ivmf {

using Picks = std::span<const std::int32_t>;

inline double squared_norm(const double* x, Index size) {
  return std::transform_reduce(x, x + size, x, 0.0);
}

// The other factor as the kernels read it, whitened: each row is scaled by its `gain`, the square
// root of its noise precision. A cell's scaled value is design row · (x, 1).
class Regressors {
 public:
  Regressors(const HalfSweep& sweep, const double* precision)
      : length_(sweep.length),
        size_(sweep.rank + sweep.biases),
        width_(round_up(size_ + 1, kSolvePadding)),
        far_(sweep.length * width_ * sizeof(double) > (4 << 20)),
        chunk_(far_ ? 64 : std::max<Index>(64, (24 << 10) / (width_ * sizeof(double)))),
        rows_(sweep.length * width_) {
    const Index length = sweep.length, rank = sweep.rank;
    double longest = 0;
#pragma omp parallel for num_threads(team_size(sweep.threads, 2.0 * length * width_)) \
    reduction(max : longest)
    for (Index j = 0; j < length; ++j) {
      const double gain = precision ? std::sqrt(precision[j]) : 1;
      const double* from = sweep.other + j * (rank + 1);
      double* to = &rows_[j * width_];
      for (Index k = 0; k < rank; ++k) to[k] = gain * from[k];
      std::fill(to + rank, to + width_, 0.0);
      if (sweep.biases) to[rank] = gain;
      to[size_] = gain * from[rank];
      longest = std::max(longest, squared_norm(to, size_));
    }
    longest_ = std::sqrt(longest);
  }

  Design design() const { return {rows_.data(), size_, width_}; }
  double offset(Index j) const { return rows_[j * width_ + size_]; }
  // With biases, the gain is the bias's regressor.
  double gain(Index j) const { return rows_[j * width_ + size_ - 1]; }
  // Equations are added this many at a time, so that their rows stay in the nearest cache.
  Index chunk() const { return chunk_; }
  // The greatest length of a row, without its offset.
  double longest() const { return longest_; }

  // Rows that fit the cache are best fetched in order: one by one, each would be a wait for the
  // core that wrote it.
  [[gnu::always_inline]] void expect_all() const {
    if (!far_) prefetch(rows_.data(), length_ * width_);
  }

  // Asks for the rows of a line's first chunks, which nothing else prefetches.
  [[gnu::always_inline]] void expect(const Lines& lines, Index line) const {
    if (!far_ || line >= lines.count()) return;
    for (const Picks picks : {lines.measured(line).others, lines.intervals(line).others}) {
      for (Index row : picks.first(std::min(chunk_, std::ssize(picks))))
        prefetch(&rows_[row * width_], width_);
    }
  }

  // Calls visit(start, chunk, next) for each chunk of the picks. `next` is the following one
  // if the rows are too many for the cache, and so worth prefetching. Otherwise it is empty.
  template <class Visit>
  void for_each_chunk(Picks picks, Visit visit) const {
    const auto run = [&](Index start) {
      return picks.subspan(start, std::min(chunk_, std::ssize(picks) - start));
    };
    for (Index start = 0; start < std::ssize(picks); start += chunk_) {
      const Picks chunk = run(start);
      visit(start, chunk, far_ ? run(start + chunk.size()) : Picks());
    }
  }

 private:
  Index length_, size_, width_;
  bool far_;
  Index chunk_;
  double longest_;
  Buffer<double> rows_;
};

// A short vector of zeros, on cache lines that no other thread writes to.
template <class T>
class Scratch : public std::span<T> {
 public:
  explicit Scratch(Index size) : memory_(round_up(size, 16) + 16) {
    std::span<T>::operator=({memory_.data(), std::size_t(size)});
    std::ranges::fill(*this, T{});
  }

 private:
  Buffer<T> memory_;
};

// Adds a penalty to an entry of G's diagonal. A further ridge, at the level of rounding, keeps the
// pivots positive when the penalty is nearly zero.
inline double ridged(double diagonal, double precision) {
  constexpr double kDamping = 1e-13, kTiny = 1e-200;
  return diagonal + (precision + kDamping * diagonal + kTiny);
}

// One thread's workspace for G x = b.
class NormalEquations {
 public:
  explicit NormalEquations(const Regressors& regressors)
      : regressors_(regressors),
        design_(regressors.design()),
        gram_(design_.width * design_.width),
        targets_(regressors.chunk()) {}

  const Regressors& regressors() const { return regressors_; }

  void clear() { std::fill_n(gram_.data(), (design_.size + 1) * design_.width, 0.0), total_ = 0; }

  // out[c] = design row picks[c] · x
  void apply(Picks picks, const double* x, double* out) const {
    regressors_.for_each_chunk(picks, [&](Index start, Picks chunk, Picks next) {
      for (Index row : next) prefetch(design_.rows + row * design_.width, design_.width);
      kernels_.apply(design_, chunk.data(), chunk.size(), x, out + start);
    });
  }

  // Adds one equation for each pick, whose right side is target(c, design row · x). Without `x` the
  // product is not computed, and is passed as 0.
  template <class Target>
  void add(Picks picks, const double* x, Target target) {
    regressors_.for_each_chunk(picks, [&](Index start, Picks chunk, Picks next) {
      const Index count = std::ssize(chunk);
      if (x) kernels_.apply(design_, chunk.data(), count, x, targets_.data());
      for (Index c = 0; c < count; ++c) targets_[c] = target(start + c, x ? targets_[c] : 0);
      add_chunk(chunk, next, nullptr);
    });
  }

  // As `add`, with the right sides that the regressors' gains and offsets make of these values.
  void add_values(Picks picks, const double* values) {
    constexpr Index kAhead = 512;  // cells, which lie in the order of the lines
    regressors_.for_each_chunk(picks, [&](Index start, Picks chunk, Picks next) {
      prefetch(values + start + kAhead, chunk.size());
      prefetch(chunk.data() + kAhead, chunk.size());
      add_chunk(chunk, next, values + start);
    });
  }

  // Does what clear() and add_values() do, given other equations of the same picks in any order.
  void set_values_like(const NormalEquations& other, Picks picks, const double* values) {
    const Index triangle_size = design_.size * design_.width;
    std::copy_n(other.gram_.data(), triangle_size, gram_.data());
    std::fill_n(gram_.data() + triangle_size, design_.width, 0.0), total_ = 0;
    regressors_.for_each_chunk(picks, [&](Index start, Picks chunk, Picks) {
      total_ += kernels_.add_right_sides(
          {design_, chunk.data(), values + start, targets_.data(), std::ssize(chunk), 0},
          gram_.data());
    });
  }

  // The sum of the squared right sides.
  double total() const { return total_; }

  // The equations as numbers that add up over cells: the total, G's lower triangle, and b.
  static Index packed_size(Index unknowns) { return 1 + triangle(unknowns) + unknowns; }
  Index packed_size() const { return packed_size(design_.size); }
  void pack(double* to, Index stride = 1) const {
    *to = total_;
    for (Index i = 0; i <= design_.size; ++i) {
      for (Index j = 0; j < std::min(i + 1, design_.size); ++j)
        *(to += stride) = gram_[i * design_.width + j];
    }
  }
  void unpack(const double* from) {
    clear();
    total_ = *from++;
    for (Index i = 0; i <= design_.size; from += ++i)
      std::copy_n(from, std::min(i + 1, design_.size), &gram_[i * design_.width]);
  }

  // Minimises Σ residual² + Σ precision (x - mean)², and returns its fall from x = 0. This uses up
  // the equations.
  double solve(const double* precision, const double* mean, double* x) {
    const auto [_, size, width] = design_;
    for (Index k = 0; k < size; ++k) {
      gram_[k * (width + 1)] = ridged(gram_[k * (width + 1)], precision[k]);
      gram_[size * width + k] += precision[k] * mean[k];
    }
    return kernels_.solve(gram_.data(), size, width, nullptr, x);
  }

 private:
  void add_chunk(Picks chunk, Picks next, const double* values) {
    total_ += kernels_.add_gram(
        {design_, chunk.data(), values, targets_.data(), std::ssize(chunk), std::ssize(next)},
        gram_.data());
  }

  const Regressors& regressors_;
  Design design_;
  SolveKernels kernels_ = kernels().rows;
  Buffer<double> gram_, targets_;
  double total_ = 0;
};

// Calls workers[thread](first, end) on runs that cover the lines.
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

  const int team = team_size(workers.size(), operations(0, lines.count()) / 8);
  for (Index start = 0; start < lines.count();) {
    const Index stop = end_of(start, lines.count(), kOperationsPerPoll * team);
    std::vector<Index> tasks = {start};
    while (tasks.back() < stop) {
      // Tasks shrink toward the end, so that threads finish together and seldom write side by side.
      const Index from = tasks.back();
      const double budget = std::max(kOperationsPerTask, operations(from, stop) / (4 * team));
      tasks.push_back(end_of(from, stop, budget));
    }
#pragma omp parallel num_threads(team)
    {
      Worker& worker = workers[thread_number()];
      if (team > 1) worker.equations.regressors().expect_all();
#pragma omp for schedule(dynamic) nowait
      for (std::size_t task = 1; task < tasks.size(); ++task) worker(tasks[task - 1], tasks[task]);
    }
    poll();
    start = stop;
  }
}

// Returns a Worker(sweep, arguments...) for each thread.
template <class Worker, class... Arguments>
std::vector<Worker> make_workers(const HalfSweep& sweep, const Arguments&... arguments) {
  std::vector<Worker> workers;
  for (int thread = 0; thread < sweep.threads; ++thread) workers.emplace_back(sweep, arguments...);
  return workers;
}

// Updates every line of the sweep.
template <class Worker, class... Arguments>
void run_sweep(const HalfSweep& sweep, const Arguments&... arguments) {
  std::vector<Worker> workers = make_workers<Worker>(sweep, arguments...);
  for_each_line(sweep.lines, sweep.rank, workers, sweep.poll);
}

}  // namespace ivmf
