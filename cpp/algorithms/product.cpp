// The product in stages: survey the operands, choose a form, pack blocks, and run the kernel of
// kernels/product.h on each tile. Until the last step, out.lo holds an upper bound on -lo.
// Thin products skip those stages: see thin_product.h.
#include "algorithms/product.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "algorithms/survey.h"
#include "algorithms/thin_product.h"
#include "base/buffer.h"
#include "base/prefetch.h"
#include "base/rounding.h"
#include "base/threads.h"
#include "kernels/dispatch.h"

namespace ivmf {
namespace {

// Packed blocks are shared by all threads and sized for the last-level cache. One task's rows of
// the left block and one panel of the right block fit together in the second-level cache.
constexpr Index kBlockDepth = kPanelDepth, kBlockSide = 1536;
constexpr Index kTaskRows = 96, kTaskCols = 384;
// The right operand is packed this many rows at a time, so that it is read along its rows.
constexpr Index kPackDepth = 8;
constexpr Index kLeastSlabDepth = 2048, kMostSlabs = 64;

struct Plan {
  ProductForm form;
  bool transpose;  // compute outᵀ = bᵀ aᵀ
};

Plan choose_plan(Survey a, Survey b, Index rows, Index cols) {
  // Tiles are wide, so a narrow result would be mostly padding.
  const bool narrow = cols < 32 && cols < rows;
  if (!a.finite || !b.finite) return {kUnbounded, narrow};
  if ((a.point && b.point) || (a.non_negative && b.non_negative)) return {kPairedEnds, narrow};
  if (a.point) return {kPointLeft, false};
  if (b.point) return {kPointLeft, true};
  return {kAnySigns, narrow};
}

// Both packers write the layouts that kernels/table.h describes, padded with zeros.
template <class T>
void pack_left(IntervalView<const T> a, ProductForm form, Index height, LeftPanel<T>& panel) {
  std::uint8_t patterns[kPanelDepth] = {};
  for (Index i = 0; i < a.rows() && form != kPairedEnds; ++i) {
    const int digit = sign_patterns(form, i);
    for (Index k = 0; k < a.cols(); ++k) {
      patterns[k] +=
          digit * (kStraddling * (a.lo(i, k) < 0) - (kStraddling - kNegative) * (a.hi(i, k) < 0));
    }
  }
  // A counting sort, whose cursors finish at the ends of the runs.
  std::uint16_t sizes[kMostPatterns] = {};
  for (Index k = 0; k < a.cols(); ++k) ++sizes[patterns[k]];
  std::exclusive_scan(sizes, std::end(sizes), panel.run_ends, 0);
  std::fill_n(panel.terms + a.cols(), kSpareTerms, 0);
  if (a.rows() < height) std::fill_n(panel.ends, 2 * height * a.cols(), T(0));
  for (Index k = 0; k < a.cols(); ++k) {
    const Index term = panel.run_ends[patterns[k]]++;
    panel.terms[term] = k;
    T* ends = panel.ends + 2 * height * term;
    for (Index i = 0; i < a.rows(); ++i) {
      ends[2 * i] = form == kPairedEnds ? a.lo(i, k) : std::abs(a.lo(i, k));
      ends[2 * i + 1] = form == kPairedEnds ? a.hi(i, k) : std::abs(a.hi(i, k));
    }
  }
}

template <class T>
void pack_right(IntervalView<const T> b, Index width, T* packed) {
  if (b.cols() < width) std::fill_n(packed, 2 * width * b.rows(), T(0));
  for (Index k = 0; k < b.rows(); ++k, packed += 2 * width) {
    for (Index j = 0; j < b.cols(); ++j) {
      packed[j] = -b.lo(k, j);
      packed[width + j] = b.hi(k, j);
    }
  }
}

template <class T>
void run_tile(const ProductKernel<T>& kernel, Stage stage, const LeftPanel<T>& left, const T* right,
              IntervalView<T> out) {
  const auto for_each_cell = [&](auto visit) {
    for (Index i = 0; i < out.rows(); ++i) {
      for (Index j = 0; j < out.cols(); ++j) visit(out.lo(i, j), out.hi(i, j), i * kernel.cols + j);
    }
  };
  if (out.rows() == kernel.rows && out.cols() == kernel.cols && out.lo.col_stride == 1 &&
      out.hi.col_stride == 1 && out.lo.row_stride == out.hi.row_stride) {
    kernel.add_terms(left, right, stage, out.lo.data, out.hi.data, out.lo.row_stride);
    return;
  }
  // A tile at an edge, or in another layout, goes through a copy.
  alignas(64) T lo[kLargestTile] = {}, hi[kLargestTile] = {};
  if (!stage.first) for_each_cell([&](T& a, T& b, Index at) { lo[at] = a, hi[at] = b; });
  kernel.add_terms(left, right, stage, lo, hi, kernel.cols);
  for_each_cell([&](T& a, T& b, Index at) { a = lo[at], b = hi[at]; });
}

template <class T>
class BlockedProduct {
 public:
  BlockedProduct(ProductForm form, Index rows, Index depth, Index cols)
      : form_(form),
        kernel_(kernels_for<T>().product[form]),
        ends_(packed_size(rows, kernel_.rows, depth)),
        panels_(ceil_div(std::min(rows, kBlockSide), kernel_.rows)),
        right_(packed_size(cols, kernel_.cols, depth)) {}

  // Every thread of the team calls this with the same arguments.
  void add_block(IntervalView<const T> a, IntervalView<const T> b, Stage stage,
                 IntervalView<T> out) const {
    const Index rows = out.rows(), cols = out.cols(), depth = a.cols();
    const Index height = kernel_.rows, width = kernel_.cols;
    const Index panel_size = 2 * width * depth, share = panel_size * height / kTaskRows;
#pragma omp for schedule(static) nowait
    for (Index i = 0; i < rows; i += height) {
      panels_[i / height].ends = ends_.data() + 2 * i * depth;
      pack_left(a.block(i, 0, std::min(height, rows - i), depth), form_, height,
                panels_[i / height]);
    }
#pragma omp for schedule(static)
    for (Index k = 0; k < depth; k += kPackDepth) {
      for (Index j = 0; j < cols; j += width) {
        pack_right(b.block(k, j, std::min(kPackDepth, depth - k), std::min(width, cols - j)), width,
                   right_.data() + 2 * (j * depth + k * width));
      }
    }
#pragma omp for collapse(2) schedule(dynamic)
    for (Index top = 0; top < rows; top += kTaskRows) {
      for (Index left = 0; left < cols; left += kTaskCols) {
        for (Index j = left; j < std::min(left + kTaskCols, cols); j += width) {
          const T* panel = right_.data() + 2 * j * depth;
          for (Index i = top; i < std::min(top + kTaskRows, rows); i += height) {
            // Each tile brings its share of the next panel into the second-level cache.
            if (j + width < cols) prefetch(panel + panel_size + (i - top) / height * share, share);
            run_tile(kernel_, stage, panels_[i / height], panel,
                     out.block(i, j, std::min(height, rows - i), std::min(width, cols - j)));
          }
        }
      }
    }
  }

 private:
  static Index packed_size(Index side, Index tile_side, Index depth) {
    return 2 * round_up(std::min(side, kBlockSide), tile_side) * std::min(depth, kBlockDepth);
  }

  ProductForm form_;
  ProductKernel<T> kernel_;
  Buffer<T> ends_;
  Buffer<LeftPanel<T>> panels_;
  Buffer<T> right_;
};

template <class T>
void multiply(IntervalView<const T> a, IntervalView<const T> b, ProductForm form,
              IntervalView<T> out, int threads) {
  const Index rows = a.rows(), depth = a.cols(), cols = b.cols();
  const BlockedProduct<T> blocked(form, rows, depth, cols);
#pragma omp parallel num_threads(team_size(threads, 0.25 * rows * depth * cols))
  {
    const Rounding rounding(FE_UPWARD);
    for (Index i = 0; i < rows; i += kBlockSide) {
      for (Index j = 0; j < cols; j += kBlockSide) {
        const Index height = std::min(kBlockSide, rows - i), width = std::min(kBlockSide, cols - j);
        for (Index k = 0; k < depth; k += kBlockDepth) {
          const Index terms = std::min(kBlockDepth, depth - k);
          const Stage stage{k == 0, k + terms == depth};
          blocked.add_block(a.block(i, k, height, terms), b.block(k, j, terms, width), stage,
                            out.block(i, j, height, width));
        }
      }
    }
  }
}

template <class T>
void multiply_whole(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out,
                    int threads) {
  if (is_thin(out.rows(), out.cols())) return thin_product(a, b, out, threads);
  const Plan plan = choose_plan(survey(a, threads), survey(b, threads), out.rows(), out.cols());
  if (plan.transpose) {
    multiply(b.transposed(), a.transposed(), plan.form, out.transposed(), threads);
  } else {
    multiply(a, b, plan.form, out, threads);
  }
}

// A small result leaves threads nothing to share but the terms. The shapes alone decide where those
// are cut, so the number of threads changes no sum.
template <class T>
void multiply_in_slabs(IntervalView<const T> a, IntervalView<const T> b, Index slabs,
                       IntervalView<T> out, int threads) {
  const Index rows = a.rows(), depth = a.cols(), cols = b.cols();
  const Buffer<T> lo(slabs * out.size()), hi(slabs * out.size());
  const IntervalView<T> parts{{lo.data(), slabs * rows, cols, cols, 1},
                              {hi.data(), slabs * rows, cols, cols, 1}};
  share_out(slabs, team_size(threads, 2.0 * a.size() * cols), [&](Index slab, Index end) {
    for (; slab < end; ++slab) {
      const Index k = depth * slab / slabs, terms = depth * (slab + 1) / slabs - k;
      multiply_whole(a.block(0, k, rows, terms), b.block(k, 0, terms, cols),
                     parts.block(slab * rows, 0, rows, cols), 1);
    }
  });
  const Rounding rounding(FE_UPWARD);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      T down = 0, up = 0;
      for (Index at = i; at < parts.rows(); at += rows)
        down -= parts.lo(at, j), up += parts.hi(at, j);
      out.lo(i, j) = 0 - down, out.hi(i, j) = up;
    }
  }
}

}  // namespace

template <class T>
void product(IntervalView<const T> a, IntervalView<const T> b, IntervalView<T> out, int threads) {
  if (a.cols() == 0 || out.size() == 0) {
    for (Index i = 0; i < out.rows(); ++i) {
      for (Index j = 0; j < out.cols(); ++j) out.lo(i, j) = out.hi(i, j) = 0;
    }
    return;
  }
  const Index slabs = std::min(a.cols() / kLeastSlabDepth, kMostSlabs);
  if (slabs > 1 && std::max(out.rows(), out.cols()) <= kTaskRows) {
    multiply_in_slabs(a, b, slabs, out, threads);
  } else {
    multiply_whole(a, b, out, threads);
  }
}

template void product(IntervalView<const float>, IntervalView<const float>, IntervalView<float>,
                      int);
template void product(IntervalView<const double>, IntervalView<const double>, IntervalView<double>,
                      int);

}  // namespace ivmf
