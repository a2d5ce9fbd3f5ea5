// Compiled once per instruction set. Each copy exports one symbol: its table, IVMF_KERNELS.
#include "kernels/arithmetic.h"
#include "kernels/assignment.h"
#include "kernels/cell_draws.h"
#include "kernels/cell_posterior.h"
#include "kernels/cellwise.h"
#include "kernels/detection.h"
#include "kernels/lanes.h"
#include "kernels/product.h"
#include "kernels/regression.h"
#include "kernels/row_solve.h"
#include "kernels/sgd.h"
#include "kernels/sparse_product.h"

namespace ivmf {
namespace {

template <class T>
constexpr TypedKernels<T> typed_kernels() {
  return {.survey = survey_cells<T>,
          .product = {product_kernel<T, kPairedEnds>(), product_kernel<T, kPointLeft>(),
                      product_kernel<T, kAnySigns>(), product_kernel<T, kUnbounded>()},
          .operators = {apply_operator<T, kAdd>, apply_operator<T, kSubtract>,
                        apply_operator<T, kMultiply>, apply_operator<T, kDivide>},
          .functions = {apply_function<T, kAbs>, apply_function<T, kSqrt>, apply_function<T, kExp>,
                        apply_function<T, kLog>, apply_function<T, kPower>},
          .dot = dot<T>,
          .add_multiples = add_multiples<T>};
}

}  // namespace

constinit const Kernels IVMF_KERNELS = {
    .f32 = typed_kernels<float>(),
    .f64 = typed_kernels<double>(),
    .tally = tally,
    .squared_norms = squared_norms,
    .relax = relax,
    .sparse_times_panel = {sparse_times_panel<kPlainProduct>,
                           sparse_times_panel<kTransposedProduct>,
                           sparse_times_panel<kGramProduct>},
    .sgd = {sgd<kDistance>, sgd<kBothEnds>},
    .rows = {apply, find_shallow, add_gram, add_right_sides, solve},
    .lanes = kLaneKernels,
    .detection = kDetectionKernels,
    .log_likelihood = regression::log_likelihood,
    .posterior = {mean_value, list_normals, truncate_normals, posterior_at,
                  posterior_at_stretched}};

}  // namespace ivmf
