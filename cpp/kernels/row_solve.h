// The dense steps of one row's least-squares problem, shared by ALS and Gibbs sampling.
#pragma once

#include "base/prefetch.h"
#include "kernels/simd.h"

namespace ivmf {
namespace {

constexpr int kDoubles = kLanes<double>;

void apply(Design design, const std::int32_t* picks, Index count, const double* x, double* out) {
  // Several rows at a time share each load of x and overlap their chains of additions.
  const auto dots = [&]<int kRows>(Index c) __attribute__((always_inline)) {
    Vector<double> sums[kRows] = {};
    for (Index k = 0; k <= design.size; k += kDoubles) {
      IVMF_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i] += load(design.rows + picks[c + i] * design.width + k) * load(x + k);
      }
    }
    if constexpr (kRows == 1) {
      out[c] = sum_lanes<double>(sums[0]);
    } else {
      IVMF_UNROLL for (int i = 0; i < kRows; i += kDoubles)
          store(out + c + i, sum_each<double>(sums + i));
    }
  };
  Index c = 0;
  for (; c + 8 <= count; c += 8) dots.template operator()<8>(c);
  for (; c < count; ++c) dots.template operator()<1>(c);
}

Index find_shallow(const double* lo, const double* hi, const double* values, Index count,
                   double depth, std::int32_t* found) {
  constexpr Index kRun = 4 * kDoubles;
  const auto list = [&](Index size, Index first, Index last) {
    for (Index c = first; c < last; ++c) {
      found[size] = c, size += min(values[c] - lo[c], hi[c] - values[c]) <= depth;
    }
    return size;
  };
  Index size = 0, start = 0;
  for (; start + kRun <= count; start += kRun) {
    Vector<double> least = splat(kInfinity);
    IVMF_UNROLL for (Index c = start; c < start + kRun; c += kDoubles) {
      least = min(least, min(load(values + c) - load(lo + c), load(hi + c) - load(values + c)));
    }
    if (min_lane<double>(least) <= depth) size = list(size, start, start + kRun);
  }
  return list(size, start, count);
}

// The right side of equation c, from the end of its row. Amid the multiply-adds this is free.
IVMF_INLINE double target(const double* values, double* targets, Index c, const double* z_end) {
  return values ? targets[c] = z_end[-1] * values[c] - z_end[0] : targets[c];
}

constexpr int kTileRows = kRegisters == 32 ? 8 : 4, kTileVectors = 3;

// Adds the equations' products to `rows` rows and `vectors` vectors of `gram`, from the corner
// (i, j). With kTargets the last row is the right-hand side.
template <bool kTargets, int kRows = kTileRows, int kVectors = kTileVectors>
void add_tile(const Equations& equations, Index i, Index j, Index rows, Index vectors,
              double* gram) {
  if constexpr (kTargets && kRows > 1) {
    if (rows < kRows)
      return add_tile<true, kRows - 1, kVectors>(equations, i, j, rows, vectors, gram);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return add_tile<kTargets, kRows, kVectors - 1>(equations, i, j, rows, vectors, gram);
  }
  const auto [design, picks, values, targets, count, ahead] = equations;
  Vector<double> sums[kRows][kVectors] = {};
  for (Index c = 0; c < count; ++c) {
    if (j == 0 && c < ahead) prefetch(design.rows + picks[count + c] * design.width + i, kRows);
    const double* z = design.rows + picks[c] * design.width;
    IVMF_UNROLL for (int r = 0; r < kRows; ++r) {
      const double left =
          kTargets && r == kRows - 1 ? target(values, targets, c, z + design.size) : (z + i)[r];
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] +=
          left * load(z + j + v * kDoubles);
    }
  }
  IVMF_UNROLL for (int r = 0; r < kRows; ++r) {
    IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      double* cell = gram + (i + r) * design.width + j + v * kDoubles;
      store(cell, load(cell) + sums[r][v]);
    }
  }
}

// For each k < kCount, adds z[l] z[l + k] to lane l of sums[k]. The lanes wrap round.
template <int kCount>
IVMF_INLINE void add_turns(Vector<double> z, Vector<double>* sums) {
  if constexpr (kCount > 0) {
    sums[kCount - 1] += z * turn<kCount - 1>(z);
    add_turns<kCount - 1>(z, sums);
  }
}

// The vectors that hold rows `first` to `size` of a lower triangle, whose last is a right-hand
// side.
constexpr int triangle_vectors(int first, int size) {
  int count = (size - 1) / kDoubles + 1;
  for (int i = first; i < size; ++i) count += i / kDoubles + 1;
  return count;
}

// At a low rank the whole system stays in registers, and each design row is read once. Loads are
// then the limit. So the top corner, a vector by itself, is summed by its cyclic diagonals: turning
// the vector takes no load, and by symmetry half of the turns are enough.
// Returns false if design.size is too large for that.
template <int kSize = 1>
bool add_small_gram(const Equations& equations, double* gram) {
  constexpr int kVectors = (kSize - 1) / kDoubles + 1, kCorner = kSize < kDoubles ? 0 : kDoubles;
  constexpr int kTurns = kCorner ? kCorner / 2 + 1 : 0;
  if constexpr (kTurns + triangle_vectors(kCorner, kSize) + kVectors + 2 > kRegisters) {
    return false;
  } else {
    const auto [design, picks, values, targets, count, ahead] = equations;
    if (design.size > kSize) return add_small_gram<kSize + 1>(equations, gram);
    Vector<double> diagonals[kTurns + 1] = {}, sums[kSize + 1][kVectors] = {};
    for (Index c = 0; c < count; ++c) {
      if (c < ahead) prefetch(design.rows + picks[count + c] * design.width, kSize + 1);
      const double* z = design.rows + picks[c] * design.width;
      const double right = target(values, targets, c, z + kSize);
      add_turns<kTurns>(load(z), diagonals);
      IVMF_UNROLL for (int i = kCorner; i <= kSize; ++i) {
        IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
          if (v * kDoubles <= i) sums[i][v] += (i < kSize ? z[i] : right) * load(z + v * kDoubles);
        }
      }
    }
    IVMF_UNROLL for (int i = 0; i < kCorner; ++i) {
      IVMF_UNROLL for (int j = 0; j <= i; ++j) {
        gram[i * design.width + j] +=
            i - j < kTurns ? diagonals[i - j][j] : diagonals[kCorner - i + j][i];
      }
    }
    IVMF_UNROLL for (int i = kCorner; i <= kSize; ++i) {
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
        double* cell = gram + i * design.width + v * kDoubles;
        if (v * kDoubles <= i) store(cell, load(cell) + sums[i][v]);
      }
    }
    return true;
  }
}

// Adds to the rows of `gram` from the `first` on.
void add_tiled_gram(const Equations& equations, Index first, double* gram) {
  const Index size = equations.design.size;
  for (Index i = first; i <= size; i += kTileRows) {
    const Index vectors = (min(i + kTileRows, size) - 1) / kDoubles + 1;
    const auto add = i + kTileRows > size ? add_tile<true> : add_tile<false>;
    // Tiles of nearly equal widths, as a narrow one has too few sums to overlap.
    for (Index v = 0, tiles = (vectors - 1) / kTileVectors + 1; tiles > 0; --tiles) {
      const Index wide = (vectors - v) / tiles;
      add(equations, i, v * kDoubles, size + 1 - i, wide, gram);
      v += wide;
    }
  }
}

double squared_targets(const Equations& equations) {
  Vector<double> squares = {};
  for_each_vector(
      equations.count, 0.0, [&](Vector<double> v) { squares += v * v; }, equations.targets);
  return sum_lanes<double>(squares);
}

double add_gram(const Equations& equations, double* gram) {
  if (equations.design.size > 0 && !add_small_gram(equations, gram))
    add_tiled_gram(equations, 0, gram);
  return squared_targets(equations);
}

double add_right_sides(const Equations& equations, double* gram) {
  add_tiled_gram(equations, equations.design.size, gram);
  return squared_targets(equations);
}

// G = Lᵀ D L, eliminating from the last unknown to the first so that every update runs along a row
// of the lower triangle. Whole vectors spill past the diagonal, into cells that are never read.
double solve(double* gram, Index size, Index width, const double* noise, double* x) {
  double* b = gram + size * width;
  double explained = 0;
  for (Index k = size - 1; k >= 0; --k) {
    double* pivot_row = gram + k * width;
    const double inverse = 1 / pivot_row[k];
    const auto eliminate = [&](double* row, double weight, Index length) {
      for (Index j = 0; j < length; j += kDoubles) {
        store(row + j, load(row + j) - weight * load(pivot_row + j));
      }
    };
    for (Index i = k - 1; i >= 0; --i) eliminate(gram + i * width, pivot_row[i] * inverse, i + 1);
    x[k] = b[k] * inverse;
    explained += b[k] * x[k];
    eliminate(b, x[k], k);
    pivot_row[k] = inverse;
  }
  for (Index k = 0; k < size; ++k) {
    const double* row = gram + k * width;
    double known = 0;
    for (Index j = 0; j < k; ++j) known += row[j] * x[j];
    x[k] += (noise ? noise[k] * __builtin_sqrt(row[k]) : 0) - known * row[k];
  }
  return explained;
}

}  // namespace
}  // namespace ivmf
