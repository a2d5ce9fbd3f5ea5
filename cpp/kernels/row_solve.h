// The dense steps of one row's least-squares problem, shared by ALS and Gibbs sampling.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

constexpr int kDoubles = kLanes<double>;

void apply(Design design, const std::int32_t* picks, Index count, const double* x, double* out) {
  // Several rows at a time share each load of x and overlap their chains of additions.
  const auto dots = [&]<int kRows>(Index c) {
    Vector<double> sums[kRows] = {};
    for (Index k = 0; k < design.size; k += kDoubles) {
      IVMF_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i] += load(design.rows + picks[c + i] * design.width + k) * load(x + k);
      }
    }
    IVMF_UNROLL for (int i = 0; i < kRows; ++i) out[c + i] = sum_lanes<double>(sums[i]);
  };
  Index c = 0;
  for (; c + 4 <= count; c += 4) dots.template operator()<4>(c);
  for (; c < count; ++c) dots.template operator()<1>(c);
}

constexpr int kTileRows = 4, kTileVectors = kRegisters == 32 ? 4 : 3;

// Adds the chunk's products to the tile of `gram` whose corner is (i, j).
template <int kVectors>
IVMF_INLINE void add_tile(const double* chunk, Index count, Index width, Index i, Index j,
                          double* gram) {
  Vector<double> sums[kTileRows][kVectors] = {};
  for (const double* z = chunk; z < chunk + count * width; z += width) {
    IVMF_UNROLL for (int r = 0; r < kTileRows; ++r) {
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
        sums[r][v] += z[i + r] * load(z + j + v * kDoubles);
      }
    }
  }
  IVMF_UNROLL for (int r = 0; r < kTileRows; ++r) {
    IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
      double* cell = gram + (i + r) * width + j + v * kDoubles;
      store(cell, load(cell) + sums[r][v]);
    }
  }
}

// The vectors that hold `rows` rows of a lower triangle, and a right-hand side as long as the last.
constexpr int triangle_vectors(int rows) {
  int count = (rows - 1) / kDoubles + 1;
  for (int i = 0; i < rows; ++i) count += i / kDoubles + 1;
  return count;
}

// At a low rank the whole system stays in registers, and each design row is read once, in place.
// Returns false if design.size is too large for that.
template <int kSize = 1>
bool add_small_gram(Design design, const std::int32_t* picks, const double* targets, Index count,
                    double* gram) {
  constexpr int kVectors = (kSize - 1) / kDoubles + 1;
  if constexpr (triangle_vectors(kSize) + kVectors + 2 > kRegisters) {
    return false;
  } else {
    if (design.size > kSize) return add_small_gram<kSize + 1>(design, picks, targets, count, gram);
    Vector<double> sums[kSize + 1][kVectors] = {};
    double total = 0;
    for (Index c = 0; c < count; ++c) {
      const double* z = design.rows + picks[c] * design.width;
      IVMF_UNROLL for (int i = 0; i <= kSize; ++i) {
        IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
          if (v * kDoubles <= i)
            sums[i][v] += (i < kSize ? z[i] : targets[c]) * load(z + v * kDoubles);
        }
      }
      total += targets[c] * targets[c];
    }
    IVMF_UNROLL for (int i = 0; i <= kSize; ++i) {
      IVMF_UNROLL for (int v = 0; v < kVectors; ++v) {
        double* cell = gram + i * design.width + v * kDoubles;
        if (v * kDoubles <= i) store(cell, load(cell) + sums[i][v]);
      }
    }
    gram[kSize * (design.width + 1)] += total;
    return true;
  }
}

void add_gram(Design design, const std::int32_t* picks, const double* targets, Index count,
              double* scratch, double* gram) {
  if (design.size > 0 && add_small_gram(design, picks, targets, count, gram)) return;
  const Index size = design.size, width = design.width;
  const Index last = size - size % kDoubles;
  Vector<double> target_lane = {};
  target_lane[size % kDoubles] = 1;

  for (Index start = 0; start < count; start += kGramChunk) {
    const Index chunk = min(kGramChunk, count - start);
    for (Index c = 0; c < chunk; ++c) {
      const double* row = design.rows + picks[start + c] * width;
      double* z = scratch + c * width;
      for (Index k = 0; k < last; k += kDoubles) store(z + k, load(row + k));
      store(z + last, load(row + last) + targets[start + c] * target_lane);
    }
    for (Index i = 0; i <= size; i += kTileRows) {
      const Index vectors = min(i + kTileRows - 1, size) / kDoubles + 1;
      for (Index v = 0; v < vectors; v += kTileVectors) {
        switch (min<Index>(vectors - v, kTileVectors)) {
          case 1:
            add_tile<1>(scratch, chunk, width, i, v * kDoubles, gram);
            break;
          case 2:
            add_tile<2>(scratch, chunk, width, i, v * kDoubles, gram);
            break;
          case 3:
            add_tile<3>(scratch, chunk, width, i, v * kDoubles, gram);
            break;
          default:
            add_tile<kTileVectors>(scratch, chunk, width, i, v * kDoubles, gram);
        }
      }
    }
  }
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
