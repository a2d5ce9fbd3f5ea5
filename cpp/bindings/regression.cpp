// Censored regressions, for Python.
#include "algorithms/regression.h"

#include "bindings/cells.h"

namespace ivmf {
namespace {

// A new array whose last axis holds the fields of a struct of doubles.
template <class Fields, class... Sizes>
py::array_t<double> records(Sizes... sizes) {
  return py::array_t<double>({sizes..., Index{sizeof(Fields) / sizeof(double)}});
}

// The views of a Regressions, with the arrays that they point into.
class Table {
 public:
  Table(Array lo, Array hi, Array basis, Optional covariate, Array blank, Array blur,
        Optional starts, Array prior_df, Array prior_variance, double least_sigma)
      : owners_(py::make_tuple(lo, hi, basis, covariate, blank, blur, starts, prior_df,
                               prior_variance)) {
    const Index m = lo.shape(0), n = lo.shape(1), p = basis.shape(1);
    const Index subjects = starts ? starts->size() - 1 : 0;
    require(n > 0 && p > 0 && (!starts || subjects > 0), "wrong shape");
    views_ = {.columns = m,
              .samples = n,
              .regressors = p,
              .lo = contiguous<const double>(lo, {m, n}),
              .hi = contiguous<const double>(hi, {m, n}),
              .basis = contiguous<const double>(basis, {n, p}),
              .covariate = covariate ? contiguous<const double>(*covariate, {m, n}) : nullptr,
              .blank = contiguous<const bool>(blank, {m, n}),
              .blur = contiguous<const double>(blur, {m}),
              .subjects = subjects,
              .starts = starts ? run_starts(*starts, subjects, n) : nullptr,
              .prior_df = contiguous<const double>(prior_df, {m}),
              .prior_variance = contiguous<const double>(prior_variance, {m}),
              .least_sigma = least_sigma};
  }

  py::tuple fit(Array contrasts, Array starts, int threads) const {
    const Index m = views_.columns, rows = contrasts.shape(0), count = starts.size() - 1;
    require(count >= 0, "wrong shape");
    const Hypotheses hypotheses{count, run_starts(starts, count, rows),
                                contiguous<const double>(contrasts, {rows, views_.coefficients()})};
    const Index* end = hypotheses.starts + count + 1;
    require(std::adjacent_find(hypotheses.starts, end) == end, "a hypothesis has no contrast");
    py::array_t<double> parameters({m, views_.parameters()});
    auto fits = records<ColumnFit>(m), tests = records<HypothesisFit>(m, count);
    double* to_parameters = parameters.mutable_data();
    auto* to_fits = reinterpret_cast<ColumnFit*>(fits.mutable_data());
    auto* to_tests = reinterpret_cast<HypothesisFit*>(tests.mutable_data());
    without_gil([&] {
      fit_regressions(views_, hypotheses, to_parameters, to_fits, to_tests,
                      checked_threads(threads), SignalPoll());
    });
    return py::make_tuple(parameters, fits, tests);
  }

  py::array profile(Array contrasts, Array limits, int threads) const {
    const Index m = views_.columns, count = contrasts.shape(0);
    const double* rows = contiguous<const double>(contrasts, {count, views_.coefficients()});
    const auto* wanted =
        reinterpret_cast<const Limit*>(contiguous<const double>(limits, {m, count, 2, 2}));
    auto found = fill(m * count * 2, [&](double* out) {
      profile_regressions(views_, count, rows, wanted, out, checked_threads(threads), SignalPoll());
    });
    return found.reshape({m, count, Index{2}});
  }

 private:
  py::tuple owners_;
  Regressions views_;
};

}  // namespace

void bind_regression(py::module_& module) {
  py::class_<Table>(module, "Regressions")
      .def(py::init<Array, Array, Array, Optional, Array, Array, Optional, Array, Array, double>(),
           "lo"_a, "hi"_a, "basis"_a, "covariate"_a, "blank"_a, "blur"_a, "starts"_a, "prior_df"_a,
           "prior_variance"_a, "least_sigma"_a)
      .def("fit", &Table::fit, "contrasts"_a, "starts"_a, "threads"_a)
      .def("profile", &Table::profile, "contrasts"_a, "limits"_a, "threads"_a);
}

}  // namespace ivmf
