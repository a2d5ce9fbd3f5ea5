// The few highest scores in each row of a matrix.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "base/threads.h"

namespace ivmf {

constexpr Index kRun = 32;

// A value that at least `count` scores reach, and few more: that of the count-th best of kRun
// interleaved groups. It is -inf if there is none.
template <class T>
T threshold(const T* scores, Index length, Index count) {
  std::array<T, kRun> tops;
  tops.fill(-std::numeric_limits<T>::infinity());
  if (count > kRun) return tops[0];
  for (Index start = 0; start + kRun <= length; start += kRun) {
#pragma omp simd
    for (Index k = 0; k < kRun; ++k) tops[k] = std::max(tops[k], scores[start + k]);
  }
  std::ranges::nth_element(tops, tops.end() - count);
  return tops[kRun - count];
}

// Writes the positions of the `count` highest scores, best first, and the earlier of equals first.
// NaN is never chosen, and -1 fills what is left.
template <class T>
void best_of_row(const T* scores, Index length, Index count, std::int32_t* out) {
  std::vector<std::pair<T, std::int32_t>> heap;  // of negated scores, with the worst on top
  heap.reserve(count + 1);
  T least = threshold(scores, length, count);
  for (Index start = 0; start < length; start += kRun) {
    const Index stop = std::min(length, start + kRun);
    // Few scores are contenders, and this count is vectorised.
    T contenders = 0;
#pragma omp simd reduction(+ : contenders)
    for (Index j = start; j < stop; ++j) contenders += scores[j] >= least ? T{1} : T{0};
    for (Index j = start; contenders > 0 && j < stop; ++j) {
      if (!(scores[j] >= least)) continue;
      heap.emplace_back(-scores[j], j);
      std::ranges::push_heap(heap);
      if (std::ssize(heap) <= count) continue;
      std::ranges::pop_heap(heap);
      heap.pop_back();
      least = -heap.front().first;
    }
  }
  std::ranges::sort_heap(heap);
  for (Index k = 0; k < count; ++k) out[k] = k < std::ssize(heap) ? heap[k].second : -1;
}

// The columns that row i may not choose are cols[starts[i]] to cols[starts[i + 1] - 1].
struct Barred {
  const Index* starts;
  const std::int32_t* cols;
};

// Overwrites the barred scores with NaN.
template <class T>
void best(T* scores, Index rows, Index length, Barred barred, Index count, std::int32_t* out,
          int threads) {
#pragma omp parallel for num_threads(team_size(threads, 2.0 * rows * length))
  for (Index i = 0; i < rows; ++i) {
    T* row = scores + i * length;
    for (Index c = barred.starts[i]; c < barred.starts[i + 1]; ++c)
      row[barred.cols[c]] = std::numeric_limits<T>::quiet_NaN();
    best_of_row(row, length, count, out + i * count);
  }
}

}  // namespace ivmf
