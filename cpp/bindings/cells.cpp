// Counting, summing, sorting and multiplying cells, for Python.
#include "bindings/cells.h"

#include "algorithms/column_sums.h"
#include "algorithms/repeats.h"
#include "algorithms/sparse_product.h"
#include "base/counting_sort.h"
#include "base/random.h"
#include "kernels/dispatch.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace ivmf {
namespace {

// A byte for each cell that depends on its place and the seed, but not on its order or its rank.
py::array_t<std::uint8_t> assign_folds(Array rows, Array cols, std::uint8_t folds,
                                       std::uint64_t seed, int threads) {
  const Cells cells = cells_of(rows, cols, {}, {}, 0, INT32_MAX, INT32_MAX);
  return fill<std::uint8_t>(cells.size, [&](std::uint8_t* out) {
    share_out(cells.size, team_size(threads, cells.size), [=](Index c, Index end) {
      for (; c < end; ++c)
        out[c] = Random(seed, Index{cells.rows[c]} << 32 | cells.cols[c]).below(folds);
    });
  });
}

py::array_t<Index> count_by_line(Array lines, Optional keep, Index count) {
  const Index size = lines.size();
  const std::int32_t* line = positions(lines, size, 0, count);
  const bool* kept = optional_vector<bool>(keep, size);
  return fill<Index>(count, [&](Index* out) {
    std::fill_n(out, count, 0);
    count_cells(line, size, kept, out);
  });
}

py::tuple tally_cells(Array lo, Array hi, double centre, double unit) {
  const Index size = lo.size();
  const double *a = contiguous<const double>(lo, {size}), *b = contiguous<const double>(hi, {size});
  const Tally sums = without_gil([&] { return kernels().tally(a, b, size, centre, unit); });
  return py::make_tuple(sums.two_sided, sums.stand_ins, sums.midpoints, sums.offsets, sums.squares,
                        sums.farthest);
}

// Returns the sums that add(cells, out) makes, of which each of `count` columns has `width`.
template <class Add>
py::array_t<double> by_column(Array cols, Array lo, Array hi, Index count, Index width, Add add) {
  const Cells cells = cells_of(cols, cols, lo, hi, 0, count, count);
  return fill(count * width, [&](double* out) {
    std::fill_n(out, count * width, 0);
    add(cells, out);
  });
}

py::array_t<double> kind_sums(Array cols, Array lo, Array hi, double unit, Index count) {
  return by_column(cols, lo, hi, count, 2 * kKinds,
                   [=](Cells cells, double* out) { sum_by_kind(cells, unit, out); });
}

py::array_t<double> scatter_sums(Array cols, Array lo, Array hi, double unit, Array centres,
                                 Array best) {
  const auto* at = contiguous<const double>(centres, {best.size()});
  const auto* kinds = contiguous<const Index>(best, {best.size()});
  return by_column(cols, lo, hi, best.size(), 2,
                   [=](Cells cells, double* out) { sum_scatter(cells, unit, at, kinds, out); });
}

Index count_repeated_cells(Array rows, Array cols, int threads) {
  const Cells cells = cells_of(rows, cols, {}, {}, 0, INT32_MAX, INT32_MAX);
  return without_gil([&] { return count_repeats(cells, checked_threads(threads)); });
}

// Returns the cells that go to each rank as (starts, lines, others, lo[, hi]). A line's cells go to
// its owner, or nowhere if that is negative.
py::list route_cells(Array lines, Array others, Array lo, Optional hi, Array owners, Index ranks) {
  const Cells cells = cells_of(lines, others, lo, hi, 0, owners.size(), INT32_MAX);
  const auto* owner = contiguous<const std::int32_t>(owners, {owners.size()});
  require(
      ranks > 0 && std::all_of(owner, owner + owners.size(), [=](Index r) { return r < ranks; }),
      "an owner is out of range");
  const auto rank = [=](Index c) -> Index { return owner[cells.rows[c]]; };
  auto sort = without_gil([&] { return CountingSort(cells.size, ranks, rank, 1); });

  py::list result;
  result.append(py::array(ranks + 1, sort.starts().data()));
  const auto add_field = [&]<class T>(const T*) {
    py::array_t<T> field(sort.starts().back());
    result.append(field);
    return field.mutable_data();
  };
  std::int32_t *to_rows = add_field(cells.rows), *to_cols = add_field(cells.cols);
  double *to_lo = add_field(cells.lo), *to_hi = hi ? add_field(cells.hi) : nullptr;
  without_gil([&] {
    sort.place([](Index) {},
               [&](Index c, Index at) {
                 to_rows[at] = cells.rows[c], to_cols[at] = cells.cols[c], to_lo[at] = cells.lo[c];
                 if (to_hi) to_hi[at] = cells.hi[c];
               });
  });
  return result;
}

// Returns a product, with `rows` rows, of a CSR matrix and a dense one.
py::array_t<double> multiply_sparse(SparseForm form, Array starts, Array places, Array values,
                                    Index rows, Array dense, int threads) {
  const View<const double> in = view<const double>(dense);
  const Index size = places.size(), cols = form == kPlainProduct ? in.rows : rows;
  const Index runs = form == kPlainProduct        ? rows
                     : form == kTransposedProduct ? in.rows
                                                  : starts.size() - 1;
  require(runs >= 0, "a start is missing");
  const SparseRows a{runs, run_starts(starts, runs, size), positions(places, size, 0, cols),
                     contiguous<const double>(values, {size})};
  py::array_t<double> product({rows, in.cols});
  const View<double> out = view<double>(product);
  without_gil([&] { sparse_product(form, a, in, out, checked_threads(threads)); });
  return product;
}

// The matrix is in CSR or, `by_column`, in CSC form.
py::array_t<double> times_dense(Array starts, Array places, Array values, bool by_column,
                                Index rows, Array dense, int threads) {
  const SparseForm form = by_column ? kTransposedProduct : kPlainProduct;
  return multiply_sparse(form, starts, places, values, rows, dense, threads);
}

py::array_t<double> gram_times_dense(Array starts, Array places, Array values, Array dense,
                                     int threads) {
  const Index rows = view<const double>(dense).rows;
  return multiply_sparse(kGramProduct, starts, places, values, rows, dense, threads);
}

// glibc holds on to freed blocks that lie between live ones, unless it is asked.
void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

void bind_cells(py::module_& module) {
  module.def("release_freed_memory", release_freed_memory);
  module.def("count_cells", count_by_line, "lines"_a, "keep"_a, "count"_a);
  module.def("tally", tally_cells, "lo"_a, "hi"_a, "centre"_a, "unit"_a);
  module.def("kind_sums", kind_sums, "cols"_a, "lo"_a, "hi"_a, "unit"_a, "count"_a);
  module.def("scatter_sums", scatter_sums, "cols"_a, "lo"_a, "hi"_a, "unit"_a, "centres"_a,
             "best"_a);
  module.def("times_dense", times_dense, "starts"_a, "places"_a, "values"_a, "by_column"_a,
             "rows"_a, "dense"_a, "threads"_a);
  module.def("gram_times_dense", gram_times_dense, "starts"_a, "places"_a, "values"_a, "dense"_a,
             "threads"_a);
  module.def("count_repeats", count_repeated_cells, "rows"_a, "cols"_a, "threads"_a);
  module.def("assign_folds", assign_folds, "rows"_a, "cols"_a, "folds"_a, "seed"_a,
             "threads"_a = 1);
  module.def("route", route_cells, "lines"_a, "others"_a, "lo"_a, "hi"_a, "owners"_a, "ranks"_a);
}

}  // namespace ivmf
