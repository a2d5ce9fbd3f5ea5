// Answers about cells, from one fitted pair of factors or from many posterior draws.
#pragma once

#include <cstdint>
#include <vector>

#include "algorithms/mixture.h"
#include "base/cells.h"
#include "base/threads.h"

namespace ivmf {

// Factors laid out line x draw x width. Each holds `rank` numbers and a bias as in row_solve.h, and
// in a posterior then the line's factor of the noise's standard deviation.
template <class T>
struct Draws {
  const T *rows, *cols;
  Index count, rank, width;

  double value(Index i, Index j, Index draw) const {
    const T* p = rows + (i * count + draw) * width;
    const T* q = cols + (j * count + draw) * width;
    double sum = double{p[rank]} + q[rank];
#pragma omp simd reduction(+ : sum)
    for (Index k = 0; k < rank; ++k) sum += double{p[k]} * q[k];
    return sum;
  }

  double noise(Index i, Index j, Index draw) const {
    return double{rows[(i * count + draw) * width + rank + 1]} *
           cols[(j * count + draw) * width + rank + 1];
  }
};

// Calls visit(c) for each cell, which costs about `operations`.
template <class Visit>
void for_each_cell(Index size, double operations, int threads, const Poll& poll, Visit visit) {
  const Index batch = 1 + static_cast<Index>(1e8 * threads / operations);
  for (Index start = 0; start < size; start += batch) {
    const Index stop = std::min(size, start + batch);
#pragma omp parallel for schedule(guided, 16) \
    num_threads(team_size(threads, operations*(stop - start)))
    for (Index c = start; c < stop; ++c) visit(c);
    poll();
  }
}

// The model's value in each cell, averaged over the draws. The cells' ends are not read.
template <class T>
void predict(Draws<T> draws, Cells cells, double* out, int threads, const Poll& poll) {
  for_each_cell(cells.size, draws.count * (draws.rank + 4.0), threads, poll, [&](Index c) {
    double sum = 0;
    for (Index d = 0; d < draws.count; ++d) sum += draws.value(cells.rows[c], cells.cols[c], d);
    out[c] = sum / draws.count;
  });
}

// Calls answer(c, posterior) for each cell, whose interval must have some width.
template <class Answer>
void summarise(Draws<float> draws, Cells cells, int threads, const Poll& poll, Answer answer) {
  std::vector<TruncatedNormal> scratch(threads * draws.count);
  for_each_cell(cells.size, draws.count * (draws.rank + 200.0), threads, poll, [&](Index c) {
    const std::span parts(&scratch[thread_number() * draws.count], draws.count);
    const Index i = cells.rows[c], j = cells.cols[c];
    for (Index d = 0; d < draws.count; ++d) {
      parts[d] = {draws.value(i, j, d), draws.noise(i, j, d), cells.lo[c], cells.hi[c]};
    }
    answer(c, Mixture(parts, cells.lo[c], cells.hi[c]));
  });
}

}  // namespace ivmf
