// The table that ivmf/include/ivmf.h declares. Its callers have no Python layer in front of them,
// so values are checked here as well as memory.
#include <ivmf.h>

#include <cmath>
#include <cstdio>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "algorithms/assignment.h"
#include "algorithms/product.h"
#include "algorithms/rounding_check.h"
#include "algorithms/sgd.h"
#include "algorithms/survey.h"
#include "bindings/arrays.h"

struct ivmf_grid {
  ivmf::SgdGrid blocks;
  std::vector<ivmf::Index> row_counts, col_counts;
};

namespace ivmf {
namespace {

thread_local char last_error[256];

// Turns whatever `body` throws into a status, because the caller may be C.
template <class Body>
ivmf_status guarded(Body body) noexcept {
  const auto fail = [](ivmf_status status, const char* message) {
    std::snprintf(last_error, sizeof last_error, "%s", message);
    return status;
  };
  try {
    body();
    return IVMF_OK;
  } catch (const std::invalid_argument& error) {
    return fail(IVMF_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return fail(IVMF_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(IVMF_FAILED, error.what());
  }
}

template <class T>
View<T> view_of(ivmf_matrix m) {
  constexpr Index size = sizeof(T);
  require(m.rows >= 0 && m.cols >= 0, "a matrix has a negative size");
  if (m.rows > 0 && m.cols > 0) {
    require(m.data, "a matrix has no data");
    require(reinterpret_cast<std::uintptr_t>(m.data) % alignof(T) == 0 &&
                (m.rows == 1 || m.row_stride % size == 0) &&
                (m.cols == 1 || m.col_stride % size == 0),
            "a matrix is not aligned: strides count bytes");
    require(std::is_const_v<T> || ((m.rows == 1 || m.row_stride) && (m.cols == 1 || m.col_stride)),
            "an output has a stride of zero");
  }
  return {static_cast<T*>(m.data), m.rows, m.cols, m.row_stride / size, m.col_stride / size};
}

template <class T>
IntervalView<T> view_of(ivmf_intervals x) {
  require(x.lo.rows == x.hi.rows && x.lo.cols == x.hi.cols, "the ends differ in shape");
  return {view_of<T>(x.lo), view_of<T>(x.hi)};
}

// The addresses of a matrix as evenly spaced lines, in rising order.
struct Footprint {
  explicit Footprint(ivmf_matrix m) : start(reinterpret_cast<std::intptr_t>(m.data)) {
    const auto axis = [&](Index size, Index stride) {
      start += std::min<Index>(0, (size - 1) * stride);
      return size > 1 && stride ? std::pair(std::abs(stride), size) : std::pair<Index, Index>(0, 1);
    };
    const auto down = axis(m.rows, m.row_stride), across = axis(m.cols, m.col_stride);
    const auto [inner, outer] = std::minmax(down, across);
    step = inner.first, length = inner.first * (inner.second - 1);
    spacing = std::max<Index>(outer.first, 1), lines = outer.second;
  }

  Index start, lines, spacing;
  Index step, length;  // within a line: between neighbours, and from its first element to its last
};

// Whether two aligned matrices may have an element in common. Slices of one array with equal steps
// are told apart exactly.
bool overlap(ivmf_matrix first, ivmf_matrix second) {
  if (!first.rows || !first.cols || !second.rows || !second.cols) return false;
  const Footprint a(first), b(second);
  const Index step = std::max<Index>(std::gcd(a.step, b.step), 1);
  for (Index i = 0; i < a.lines; ++i) {
    const Index offset = a.start + i * a.spacing - b.start;
    for (Index j = ceil_div(std::max<Index>(offset - b.length, 0), b.spacing);
         j < b.lines && j * b.spacing <= offset + a.length; ++j) {
      if ((offset - j * b.spacing) % step == 0) return true;
    }
  }
  return false;
}

template <class T>
void require_valid(IntervalView<const T> x, int threads) {
  require(survey(x, threads).valid, "a cell holds no number: it has a NaN, or lo is above hi");
}

template <class T>
ivmf_status checked_product(ivmf_intervals a, ivmf_intervals b, ivmf_intervals out, int threads) {
  return guarded([&] {
    [[maybe_unused]] static const bool checked = (require_outward_rounding(), true);
    const auto left = view_of<const T>(a), right = view_of<const T>(b);
    const auto result = view_of<T>(out);
    require(left.cols() == right.rows(), "the operands' inner sizes differ");
    require(result.rows() == left.rows() && result.cols() == right.cols(),
            "the output must have the rows of a and the columns of b");
    require(!overlap(out.lo, out.hi), "the output needs two ends");
    for (const ivmf_matrix& end : {a.lo, a.hi, b.lo, b.hi}) {
      require(!overlap(end, out.lo) && !overlap(end, out.hi), "the output overlaps an operand");
    }
    require_valid(left, checked_threads(threads));
    require_valid(right, threads);
    product(left, right, result, threads);
  });
}

ivmf_status checked_assign(const double* costs, Index rows, Index cols, Index* col_of_row) {
  return guarded([&] {
    require(0 <= rows && rows <= cols, "costs has more rows than columns: transpose it");
    if (rows == 0) return;
    require(costs && col_of_row, "costs or col_of_row is null");
    // Prices add up along a path, and must not overflow.
    const auto usable = [](double cost) {
      return std::abs(cost) <= 1e290 || cost == std::numeric_limits<double>::infinity();
    };
    require(std::all_of(costs, costs + rows * cols, usable),
            "a cost must be a number of at most 1e290 in size, or inf to forbid the pair");
    std::vector<Index> partners(rows);
    require(assign(costs, rows, cols, partners.data(), [] {}),
            "costs is infeasible: every complete assignment has an infinite cost");
    std::copy(partners.begin(), partners.end(), col_of_row);
  });
}

ivmf_status new_grid(ivmf_cells cells, Index rows, Index cols, std::uint64_t seed, int threads,
                     ivmf_grid** grid) {
  return guarded([&] {
    require(cells.size > 0, "there are no cells");
    require(grid && cells.rows && cells.cols && cells.lo && cells.hi, "a pointer is null");
    require(rows <= INT32_MAX && cols <= INT32_MAX, "a side is above 2**31 - 1");
    for (Index c = 0; c < cells.size; ++c) {
      const Index i = cells.rows[c], j = cells.cols[c];
      require(0 <= i && i < rows && 0 <= j && j < cols, "a cell lies outside the matrix");
    }
    require_valid<double>({{cells.lo, 1, cells.size, 0, 1}, {cells.hi, 1, cells.size, 0, 1}},
                          checked_threads(threads));
    std::vector<Index> row_counts(rows), col_counts(cols);
    count_cells(cells.rows, cells.size, nullptr, row_counts.data());
    count_cells(cells.cols, cells.size, nullptr, col_counts.data());
    const SgdLayout layout(row_counts, col_counts, cells.size);
    SgdGrid blocks({cells.size, cells.rows, cells.cols, cells.lo, cells.hi}, nullptr, 0, layout, 0,
                   layout.side, seed, threads);
    *grid = new ivmf_grid{std::move(blocks), std::move(row_counts), std::move(col_counts)};
  });
}

// A factor in the kernel's padded layout. Working on a copy keeps that layout out of the interface.
class PaddedFactor {
 public:
  PaddedFactor(ivmf_matrix given, const std::vector<Index>& counts, double step, double alpha)
      : given_(view_of<float>(given)), rows_(std::ssize(counts) * width()), lines_(counts.size()) {
    require(given.rows == std::ssize(counts), "p needs a row for each row, and q for each column");
    std::fill_n(rows_.data(), given.rows * width(), 0.0f);
    for_each([](float& outer, float& inner) { inner = outer; });
    require(finite(), "the factors must be finite");
    for (Index i = 0; i < given.rows; ++i) {
      lines_[i].keep = 1 - step * alpha / std::max<Index>(counts[i], 1);
      lines_[i].step = step;
    }
  }

  Index width() const { return round_up(given_.cols, kSgdPadding); }
  SgdFactor factor() { return {rows_.data(), lines_.data()}; }

  bool finite() const {
    return std::all_of(rows_.data(), rows_.data() + given_.rows * width(),
                       [](float x) { return std::isfinite(x); });
  }
  double squared_error() const {
    double sum = 0;
    for (const SgdLine& line : lines_) sum += line.squared_error;
    return sum;
  }
  void write_back() const {
    for_each([](float& outer, float& inner) { outer = inner; });
  }

 private:
  template <class Visit>
  void for_each(Visit visit) const {
    for (Index i = 0; i < given_.rows; ++i) {
      for (Index k = 0; k < given_.cols; ++k) visit(given_(i, k), rows_[i * width() + k]);
    }
  }

  View<float> given_;
  Buffer<float> rows_;
  std::vector<SgdLine> lines_;
};

ivmf_status sgd_epoch(const ivmf_grid* grid, ivmf_matrix p, ivmf_matrix q, double step,
                      double alpha, std::uint64_t seed, int threads, double* squared_error) {
  return guarded([&] {
    require(grid && squared_error, "grid or squared_error is null");
    require(p.cols == q.cols && p.cols > 0, "p and q must have one positive rank");
    require(step > 0 && alpha >= 0, "step must be positive, and alpha must not be negative");
    PaddedFactor left(p, grid->row_counts, step, alpha);
    PaddedFactor right(q, grid->col_counts, step, alpha);
    require(!overlap(p, q), "p and q overlap");
    grid->blocks.run_epoch(kDistance, left.factor(), right.factor(), left.width(), /*capped=*/false,
                           seed, checked_threads(threads), [](Index) {});
    require(left.finite() && right.finite(), "SGD diverged: take a smaller step");
    left.write_back();
    right.write_back();
    *squared_error = left.squared_error();
  });
}

constexpr ivmf_api kTable = {.version = IVMF_API_VERSION,
                             .last_error = []() -> const char* { return last_error; },
                             .product_f64 = checked_product<double>,
                             .product_f32 = checked_product<float>,
                             .assign = checked_assign,
                             .new_grid = new_grid,
                             .free_grid = [](ivmf_grid* grid) { delete grid; },
                             .sgd_epoch = sgd_epoch};

}  // namespace

void bind_c_api(py::module_& module) {
  module.attr("c_api") = py::capsule(&kTable, IVMF_API_CAPSULE);
}

}  // namespace ivmf
