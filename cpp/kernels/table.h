// The contract between the algorithms, which are compiled once, and the vector kernels, which are
// compiled per instruction set. It holds plain data only: see simd.h for the reason.
#pragma once

#include <cstdint>

#include "base/view.h"
#include "kernels/detection_table.h"
#include "kernels/lanes_table.h"
#include "kernels/regression_table.h"

namespace ivmf {

// Each holds for every cell.
struct Survey {
  bool valid;  // lo <= hi, lo < inf and hi > -inf, so no NaN
  bool finite;
  bool point;
  bool non_negative;
};

// Sums over cells. A cell's stand-in is its midpoint or its finite end. Its offset from a centre is
// that of its midpoint or, for a bound, that of the nearest number inside.
struct Tally {
  double two_sided, stand_ins, midpoints, offsets;
  double squares;   // of offset / unit
  double farthest;  // the largest offset in magnitude
};
using TallyKernel = Tally (*)(const double* lo, const double* hi, Index count, double centre,
                              double unit);

// Gives the sums of squares of a fit's errors at the lower and at the upper end, and then those of
// the ends themselves. Fitted ends that have crossed count as their mean.
using NormsKernel = void (*)(const double* lo, const double* hi, const double* fitted_lo,
                             const double* fitted_hi, Index count, double* out);

// Where cell-wise results go. `streamed` ones bypass the caches, and must start on a cache line.
template <class T>
struct Output {
  T *lo, *hi;
  bool streamed;
};

enum Operator { kAdd, kSubtract, kMultiply, kDivide, kOperators };
enum Function { kAbs, kSqrt, kExp, kLog, kPower, kFunctions };

// What is known about the operands of a product, from cheapest to dearest.
enum ProductForm {
  kPairedEnds,  // lower ends meet lower ends and upper meet upper: 2 FMAs a term
  kPointLeft,   // the left operand has no width: 2 FMAs
  kAnySigns,    // 4 FMAs and 2 maxima
  kUnbounded,   // as kAnySigns, with 0 * inf = 0
  kProductForms
};

enum Sign { kNonNegative, kNegative, kStraddling };

// How many ways the signs can fall in one column of `rows` rows of the left operand.
static constexpr int sign_patterns(ProductForm form, int rows) {
  const int signs = form == kPairedEnds ? 1 : form == kPointLeft ? 2 : 3;
  return rows == 0 ? 1 : signs * sign_patterns(form, rows - 1);
}

constexpr int kPanelDepth = 256, kSpareTerms = 4, kMostPatterns = 16, kLargestTile = 192;

// A tile's rows of the left operand, with the columns sorted by sign pattern: a number whose
// digits, from the lowest, are the rows' Signs.
template <class T>
struct LeftPanel {
  T* ends;  // term x row x 2: as they are for kPairedEnds, and otherwise their magnitudes
  std::uint16_t run_ends[kMostPatterns];
  std::uint8_t terms[kPanelDepth + kSpareTerms];  // the column that each term came from
};

// Where a panel stands in the sum over k: the first starts from zero, and the last turns -lo into
// lo.
struct Stage {
  bool first, last;
};

// Adds a panel's terms to one tile of upper bounds on -lo and on hi. Rounding must be upward.
// `right` is term x 2 x cols: the planes -lo and hi of the right operand.
template <class T>
struct ProductKernel {
  Index rows, cols;
  void (*add_terms)(const LeftPanel<T>& left, const T* right, Stage stage, T* minus_lo, T* hi,
                    Index row_stride);
};

// The state of a shortest-path search over the columns of a cost matrix.
struct Frontier {
  Index size;
  const double* price;  // -inf once a column is settled
  const double* taken;  // inf for an assigned column and 0 for a free one
  double* distance;     // inf once a column is settled
  Index* previous_row;
};

// Relaxes the frontier through `row`, whose reduced costs are costs - price + shift, and returns a
// nearest column: a free one if there is a tie, and -1 if none is reachable.
using RelaxKernel = Index (*)(const Frontier& frontier, Index row, const double* costs,
                              double shift);

// Row i of a sparse matrix has the entries from starts[i] up to starts[i + 1].
struct SparseRows {
  Index rows;
  const Index* starts;
  const std::int32_t* cols;
  const double* values;
};

// A in, Aᵀ in, and AᵀA in.
enum SparseForm { kPlainProduct, kTransposedProduct, kGramProduct, kSparseForms };

// The dense operands of a sparse product. `in` and `sums` have a row of kSparsePanel numbers for
// each column of A. `by_row` has at most as many for each row of A.
constexpr Index kSparsePanel = 8;
struct SparsePanels {
  const double* in;     // what A multiplies
  double* sums;         // what a product with Aᵀ is added to
  View<double> by_row;  // the result of the plain product, or the operand of the transposed one
};
using SparseKernel = void (*)(SparseRows a, SparsePanels panels);

// Rows that SGD trains are padded with zeros to a multiple of this, the widest vector.
constexpr Index kSgdPadding = 16;

struct SgdCell {
  std::int32_t row, col;
  float lo, hi;
};

// The cells that a kernel is given must be followed by this many more, to prefetch from.
constexpr Index kSgdLookahead = 32;

// What SGD keeps for each row of a factor. A step first shrinks the row to the share `keep`.
struct SgdLine {
  float bias;
  float squared_error;  // grows by each of its cells' squared errors
  float keep, step, bias_keep, bias_step;
};

struct SgdFactor {
  float* rows;
  SgdLine* lines;
};

enum SgdLoss {
  kDistance,  // half the squared distance from p·q to the interval; on points, PMF's loss
  kBothEnds,  // I-PMF: column j has rows 2j and 2j + 1 of the factor, one to fit each end
  kSgdLosses
};

// One gradient step for each cell, in order. If `capped`, the factors' step is shortened where it
// would carry the estimate past its target.
using SgdKernel = void (*)(const SgdCell* cells, Index count, SgdFactor p, SgdFactor q, Index width,
                           bool capped);

// Vectors and matrices of a row solve are padded with zeros to a multiple of this.
constexpr Index kSolvePadding = 8;

// The regressors of a row solve: one row for each line of the other factor. After the `size`
// numbers that multiply the unknowns comes an offset.
struct Design {
  const double* rows;
  Index size;   // the number of unknowns
  Index width;  // more than `size`
};

// For each c: z · x = targets[c], where z is the design's row picks[c].
struct Equations {
  Design design;
  const std::int32_t* picks;
  // If not null, these become the targets: each times z's last number, less its offset.
  const double* values;
  double* targets;
  Index count;
  // The rows of this many further picks, at most `count`, are prefetched amid the multiply-adds,
  // which hide the wait. A burst beforehand would stall.
  Index ahead;
};

struct SolveKernels {
  // out[c] = the design's row picks[c], times x. The offset counts x[size] times.
  void (*apply)(Design design, const std::int32_t* picks, Index count, const double* x,
                double* out);

  // Lists the cells whose value lies at most `depth` inside its interval, and returns their number.
  Index (*find_shallow)(const double* lo, const double* hi, const double* values, Index count,
                        double depth, std::int32_t* found);

  // Adds z zᵀ to the lower triangle of `gram` (width x width), and target z to its row `size`.
  // Returns the targets' sum of squares.
  double (*add_gram)(const Equations& equations, double* gram);
  // Likewise, but leaves the triangle as it is.
  double (*add_right_sides)(const Equations& equations, double* gram);

  // Solves G x = b, held as add_gram leaves them, and destroys both. Given standard normal `noise`,
  // x is instead a draw from N(G⁻¹b, G⁻¹). Returns bᵀG⁻¹b.
  double (*solve)(double* gram, Index size, Index width, const double* noise, double* x);
};

// The scratch holds this many numbers for each normal, with their count rounded up to whole
// vectors.
constexpr Index kPosteriorScratch = 7;

// A cell's posterior: an even mixture of these normals, each truncated to [lo, hi].
struct CellNormals {
  const double *centres, *spreads;
  Index count;
  double lo, hi;
  double* scratch;  // on a cache line
};

struct Moments {
  double mean, variance;
};

// In each draw, a value that lies `depth` beyond an `edge` was stretched from a depth of its own.
// `used` is the share that it takes of the room up to the cell's end, whose odds were stretched.
struct Stretched {
  double edge, depth, used;
  const double* factors;
};

struct Local {
  double below, density;
};

// A row's and a column's draws, each laid out draw x width: factors, a bias, and a factor of the
// noise's standard deviation.
struct CellDraws {
  const float *row, *col;
  Index count, width;
};

struct PosteriorKernels {
  double (*mean_value)(CellDraws cell);
  void (*list_normals)(CellDraws cell, double* centres, double* spreads);
  Moments (*truncate)(const CellNormals& cell);  // fills the scratch, which the others read
  Local (*at)(const CellNormals& cell, double x);
  Local (*at_stretched)(const CellNormals& cell, const Stretched& x);
};

template <class T>
struct TypedKernels {
  Survey (*survey)(const T* lo, const T* hi, Index count);
  ProductKernel<T> product[kProductForms];

  // The rest need upward rounding.
  void (*operators[kOperators])(Output<T> out, Index count, Run<const T> a, Run<const T> b);
  // Returns whether every cell meets the domain. Only kPower reads `exponent`, which is positive.
  bool (*functions[kFunctions])(Output<T> out, Index count, Run<const T> x, Index exponent);

  // These add to upper bounds on -lo and on hi. `sums` must have room for whole vectors.
  void (*dot)(Run<T> sum, Index count, Run<const T> a, Run<const T> b);
  // Adds each row of `x`, which is contiguous, times its factor.
  void (*add_multiples)(Run<T> sums, IntervalView<const T> x, Run<const T> factors);
};

struct Kernels {
  TypedKernels<float> f32;
  TypedKernels<double> f64;
  TallyKernel tally;
  NormsKernel squared_norms;
  RelaxKernel relax;
  SparseKernel sparse_times_panel[kSparseForms];
  SgdKernel sgd[kSgdLosses];
  SolveKernels rows;
  LaneKernels lanes;
  DetectionKernels detection;
  LikelihoodKernel log_likelihood;
  PosteriorKernels posterior;
};

extern const Kernels baseline_kernels, avx2_kernels, avx512_kernels;

}  // namespace ivmf
