// The values hidden in a line's bounded cells are drawn afresh just before the line itself. They
// are thus never stored or sent, and the sampler's whole state is its factors and priors.
#include "algorithms/normal_equations.h"
#include "base/random.h"

namespace ivmf {
namespace {

class alignas(64) LineSampler {
 public:
  LineSampler(const HalfSweep& sweep, const Regressors& regressors, Noise noise, std::uint64_t seed,
              bool one_stream)
      : sweep_(sweep),
        regressors_(regressors),
        noise_(noise),
        seed_(seed),
        one_stream_(one_stream),
        equations_(regressors),
        x_(regressors.design().width),
        shocks_(regressors.design().size) {}

  void operator()(const Lines& lines, Index line) {
    Random random(seed_, one_stream_ ? 0 : line);
    const double weight = noise_.level * noise_.own[line], spread = 1 / std::sqrt(weight);
    const auto target = [&](Index other, double value) {
      return regressors_.gain(other) * value - regressors_.offset(other);
    };
    double* own = sweep_.own + line * (sweep_.rank + 1);
    std::copy_n(own, shocks_.size(), x_.begin());

    equations_.clear();
    const Lines::Measured measured = lines.measured(line);
    equations_.add(measured.others, nullptr,
                   [&](Index c, double) { return target(measured.others[c], measured.values[c]); });
    const Lines::Bounded bounded = lines.bounded(line);
    equations_.add(bounded.others, x_.data(), [&](Index c, double expected) {
      const double lo = target(bounded.others[c], bounded.lo[c]) - expected;
      const double hi = target(bounded.others[c], bounded.hi[c]) - expected;
      return expected + spread * random.truncated_normal(lo / spread, hi / spread);
    });

    // Adler's overrelaxation (Physical Review D 23, 1981): with this much noise, a stretched move
    // still leaves the line's conditional distribution as it is. An empty line must forget its
    // past.
    const std::size_t size = measured.others.size() + bounded.others.size();
    const double stretch = size == 0 ? 1 : sweep_.relaxation, jitter = std::sqrt(2 / stretch - 1);
    for (double& z : shocks_) z = jitter * random.normal();
    equations_.solve(weight, sweep_.precision, sweep_.mean, shocks_.data(), own);
    for (std::size_t k = 0; k < shocks_.size(); ++k) own[k] = x_[k] + stretch * (own[k] - x_[k]);

    const double squares = sweep_.out[line] = equations_.residual(own);
    noise_.own[line] =
        random.gamma(noise_.tie + size / 2.0) / (noise_.tie + noise_.level * squares / 2);
  }

 private:
  const HalfSweep& sweep_;
  const Regressors& regressors_;
  Noise noise_;
  std::uint64_t seed_;
  bool one_stream_;
  NormalEquations equations_;
  Scratch x_, shocks_;
};

}  // namespace

void draw_lines(const HalfSweep& sweep, Noise noise, std::uint64_t seed, bool one_stream) {
  run_sweep<LineSampler>(sweep, Regressors(sweep, noise.other), noise, seed, one_stream);
}

}  // namespace ivmf
