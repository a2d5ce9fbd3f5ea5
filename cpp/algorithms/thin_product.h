// Products with so few columns that packing would cost more than it saves: the operands are read
// where they lie. Until the last step, out.lo holds an upper bound on -lo.
#pragma once

#include <algorithm>

#include "base/gather.h"
#include "base/rounding.h"
#include "base/threads.h"
#include "kernels/dispatch.h"

namespace ivmf {

constexpr Index kThinCols = 8, kSmallSide = 16, kShortColumn = 4;

inline bool is_thin(Index rows, Index cols) {
  return std::min(rows, cols) <= kThinCols || std::max(rows, cols) <= kSmallSide;
}

// Each cell is the dot product of a row and a column.
template <class T>
void multiply_by_rows(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out) {
  constexpr Index kCellsInCache = 8000;  // no power of two, whose rows would share cache sets
  const auto dot = kernels_for<T>().dot;
  const Index rows = a.rows(), depth = a.cols(), cols = b.cols();
  const Index height = is_column_major(a.lo) ? std::min(rows, kShortColumn) : 1;
  const Index step = kCellsInCache / std::max(height, cols);
  Gather<T> gather_left, gather_right;
  for (Index k = 0; k < depth; k += step) {
    const Index terms = std::min(step, depth - k);
    const Run<const T> right = gather_right(b.block(k, 0, terms, cols).transposed());
    for (Index top = 0; top < rows; top += height) {
      const Index count = std::min(height, rows - top);
      const Run<const T> left = gather_left(a.block(top, k, count, terms));
      for (Index i = 0; i < count; ++i) {
        for (Index j = 0; j < cols; ++j) {
          T &minus_lo = out.lo(top + i, j), &hi = out.hi(top + i, j);
          if (k == 0) minus_lo = hi = 0;
          dot({&minus_lo, &hi}, terms, left.from(i * terms), right.from(j * terms));
          if (k + terms == depth) minus_lo = 0 - minus_lo;
        }
      }
    }
  }
}

// Each column is a sum of multiples of the left operand's columns.
template <class T>
void multiply_by_columns(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out) {
  const bool in_place = a.lo.row_stride == 1 && a.hi.row_stride == 1;
  const Index height = std::min<Index>(a.rows(), in_place ? 4096 : 200),
              step = in_place ? 1024 : 16;
  const Index room = round_up(height, 64 / sizeof(T));
  const Buffer<T> sums(2 * room * b.cols());
  const auto column = [&](Index j) {
    return Run<T>{&sums[2 * j * room], &sums[(2 * j + 1) * room]};
  };
  Gather<T> gather_left, gather_right;
  for (Index top = 0; top < a.rows(); top += height) {
    const Index count = std::min(height, a.rows() - top);
    std::fill_n(sums.data(), 2 * room * b.cols(), T(0));
    for (Index k = 0; k < a.cols(); k += step) {
      const Index terms = std::min(step, a.cols() - k);
      IntervalView<const T> left = a.block(top, k, count, terms).transposed();
      if (!in_place) {
        const Run<const T> copy = gather_left(left);
        left = {{copy.lo, terms, count, count, 1}, {copy.hi, terms, count, count, 1}};
      }
      const Run<const T> right = gather_right(b.block(k, 0, terms, b.cols()).transposed());
      for (Index j = 0; j < b.cols(); ++j) {
        kernels_for<T>().add_multiples(column(j), left, right.from(j * terms));
      }
    }
    for (Index j = 0; j < b.cols(); ++j) {
      for (Index i = 0; i < count; ++i) {
        out.lo(top + i, j) = 0 - column(j).lo[i], out.hi(top + i, j) = column(j).hi[i];
      }
    }
  }
}

template <class T>
void thin_product(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out,
                  int threads) {
  if (out.rows() < out.cols()) {
    return thin_product(b.transposed(), a.transposed(), out.transposed(), threads);
  }
  // Vectors lie along the axis that is contiguous, unless it is too short to fill them.
  const bool by_columns = is_column_major(a.lo) ? a.rows() > kShortColumn
                                                : a.rows() > kSmallSide && a.cols() < kSmallSide;
  share_out(a.rows(), team_size(threads, 2.0 * a.size() * b.cols()), [&](Index top, Index end) {
    const Rounding rounding(FE_UPWARD);
    (by_columns ? multiply_by_columns<T>
                : multiply_by_rows<T>)(a.block(top, 0, end - top, a.cols()), b,
                                       out.block(top, 0, end - top, b.cols()));
  });
}

}  // namespace ivmf
