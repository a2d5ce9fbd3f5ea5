// Answers about cells, from one fitted pair of factors or from many posterior draws.
#pragma once

#include <cstdint>

#include "algorithms/cell_posterior.h"
#include "base/buffer.h"
#include "base/cells.h"
#include "base/prefetch.h"
#include "base/threads.h"

namespace ivmf {

// Factors laid out line x draw x width, as in CellDraws.
struct Draws {
  const float *rows, *cols;
  Index count, width;

  CellDraws of(Cells cells, Index c) const {
    return {rows + cells.rows[c] * count * width, cols + cells.cols[c] * count * width, count,
            width};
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

// The value where two lines meet. Each holds `rank` numbers and a bias, as in row_solve.h.
template <class T>
double cell_value(const T* p, const T* q, Index rank) {
  double sum = double{p[rank]} + q[rank];
#pragma omp simd reduction(+ : sum)
  for (Index k = 0; k < rank; ++k) sum += double{p[k]} * q[k];
  return sum;
}

// The factors' value in each cell. The cells' ends are not read.
template <class T>
void predict(const T* rows, const T* cols, Index rank, Cells cells, double* out, int threads,
             const Poll& poll) {
  for_each_cell(cells.size, rank + 4.0, threads, poll, [&](Index c) {
    out[c] = cell_value(rows + cells.rows[c] * (rank + 1), cols + cells.cols[c] * (rank + 1), rank);
  });
}

// Each cell's value, averaged over the draws.
inline void mean_values(Draws draws, Cells cells, double* out, int threads, const Poll& poll) {
  const auto kernel = kernels().posterior.mean_value;
  for_each_cell(cells.size, draws.count * draws.width, threads, poll,
                [&](Index c) { out[c] = kernel(draws.of(cells, c)); });
}

// Writes each cell's value and noise in each draw, as cells x draws.
inline void list_normals(Draws draws, Cells cells, double* centres, double* spreads, int threads,
                         const Poll& poll) {
  const auto kernel = kernels().posterior.list_normals;
  for_each_cell(cells.size, draws.count * draws.width, threads, poll, [&](Index c) {
    kernel(draws.of(cells, c), centres + c * draws.count, spreads + c * draws.count);
  });
}

// Moves each cell's entry in a matrix to the nearest value inside the cell. NaN stays, unless the
// cell is a point.
inline void clamp_entries(Cells cells, double* matrix, Index cols) {
  constexpr Index kAhead = 32;
  const auto entry = [&](Index c) { return matrix + cells.rows[c] * cols + cells.cols[c]; };
  for (Index c = 0; c < cells.size; ++c) {
    prefetch(entry(std::min(c + kAhead, cells.size - 1)), 1);
    const double lo = cells.lo[c], hi = cells.hi[c];
    *entry(c) = lo == hi ? lo : std::clamp(*entry(c), lo, hi);
  }
}

// `count` normal distributions for each of `size` cells, whose intervals must have some width.
struct Normals {
  Index size, count;
  const double *centres, *spreads, *lo, *hi;
  // Any stretch: each cell's low and high edge, its column, and the factors as columns x count.
  const double *edges = nullptr, *factors = nullptr;
  const std::int32_t* cols = nullptr;

  Stretch stretch(Index c) const {
    return edges ? Stretch{edges[c], edges[size + c], factors + cols[c] * count} : Stretch{};
  }
};

// Calls answer(c, posterior) for each cell.
template <class Answer>
void summarise(const Normals& normals, int threads, const Poll& poll, Answer answer) {
  const Index count = normals.count, room = kPosteriorScratch * round_up(count, kSolvePadding);
  const Buffer<double> scratch(threads * room);
  for_each_cell(normals.size, count * 20.0, threads, poll, [&](Index c) {
    answer(c, CellPosterior({normals.centres + c * count, normals.spreads + c * count, count,
                             normals.lo[c], normals.hi[c], &scratch[thread_number() * room]},
                            normals.stretch(c)));
  });
}

}  // namespace ivmf
