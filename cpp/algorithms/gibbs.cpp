// The values hidden in a line's intervals and outliers are drawn afresh just before the line
// itself. They are thus never stored or sent, and the sampler's whole state is its factors and
// priors.
#include <cstring>
#include <span>
#include <vector>

#include "algorithms/line_draws.h"
#include "algorithms/normal_equations.h"
#include "base/evidence.h"
#include "base/random.h"

namespace ivmf {
namespace {

constexpr int kLines = LineDraws::kLines;

// The equations of one of the lines that have `size` measured cells, if there is any.
struct FullLine {
  Index size = -1;
  NormalEquations equations;

  FullLine(const Lines& lines, const Regressors& regressors, Index full) : equations(regressors) {
    for (Index line = 0; full && line < lines.count(); ++line) {
      const Lines::Measured measured = lines.measured(line);
      if (std::ssize(measured.others) != full) continue;
      size = full, equations.clear(), equations.add_values(measured.others, measured.values);
      break;
    }
  }
};

// What the samplers of one call share.
struct Model {
  const Regressors& regressors;
  const FullLine& full;
  Noise noise;
  LinePriors priors;
  Streams streams;
};

class alignas(64) LineSampler {
 public:
  LineSampler(const HalfSweep& sweep, const Model& model, std::span<const GibbsStep> steps)
      : equations(model.regressors),
        sweep_(sweep),
        regressors_(model.regressors),
        full_(model.full),
        noise_(model.noise),
        priors_(model.priors),
        streams_(model.streams),
        steps_(steps),
        step_(steps.front()),
        draws_(regressors_.design().size),
        x_(regressors_.design().width),
        shocks_(regressors_.design().size),
        mean_(shocks_.size()) {}

  // Takes every step with lines whose cells are all here.
  void operator()(Index first, Index end) {
    for (; first < end; first += kLines) {
      bool has_equations[kLines] = {};  // that no draw has gone into, and so serve the next step
      for (const GibbsStep step : steps_) {
        step_ = step;
        for (Index line = first; line < std::min(first + kLines, end); ++line)
          set_up(line, has_equations[line - first]);
        draw();
      }
    }
  }

  Random stream(Index line) const {
    return {step_.seed, std::uint64_t(streams_.one ? 0 : streams_.first + line)};
  }

  // Makes this the line of the calls that follow.
  void visit(Index line) {
    weight_ = step_.level * noise_.own[line], spread_ = 1 / std::sqrt(weight_);
    std::copy_n(own(line), shocks_.size(), x_.begin());
  }

  // Leaves the measured cells' residuals, in deviations, in `errors_`, or 0 for a plausible value.
  Index count_suspects(const Lines::Measured& measured) {
    if (!std::isfinite(noise_.suspect)) return 0;
    const Picks recorded = measured.others.first(measured.others.size() - measured.stand_ins);
    errors_.resize(recorded.size());
    equations.apply(recorded, x_.data(), errors_.data());
    const double scale = 1 / spread_;
    Index suspects = 0;
    for (std::size_t c = 0; c < errors_.size(); ++c) {
      errors_[c] = (target(measured.others[c], measured.values[c]) - errors_[c]) * scale;
      errors_[c] *= std::abs(measured.values[c]) >= noise_.plausible;
      suspects += std::abs(errors_[c]) >= noise_.suspect;
    }
    return suspects;
  }

  static bool is_suspect(Index suspects, Index measured) {
    return suspects > 0 && may_be_outliers(suspects, measured);
  }

  // Starts the equations afresh. In a `suspect` line, this must follow count_suspects.
  void start(const Lines::Measured& measured, bool suspect, Random& random) {
    if (!suspect && std::ssize(measured.others) == full_.size)
      return equations.set_values_like(full_.equations, measured.others, measured.values);
    equations.clear();
    if (!suspect) return equations.add_values(measured.others, measured.values);
    equations.add(measured.others, nullptr, [&, spread = spread_](Index c, double) {
      const Index other = measured.others[c];
      const double seen = target(other, measured.values[c]);
      if (c >= std::ssize(errors_) || std::abs(errors_[c]) < noise_.suspect) return seen;
      const double scale = spread / regressors_.gain(other) * std::sqrt(2 * std::numbers::pi);
      const double log_density = -errors_[c] * errors_[c] / 2 - std::log(scale);
      if (!draw_outlier(measured.values[c], log_density, random)) return seen;
      return seen + spread * (random.normal() - errors_[c]);
    });
  }

  void add(const Lines::Intervals& intervals, Random& random) {
    equations.add(intervals.others, x_.data(), [&, spread = spread_](Index c, double expected) {
      const auto in_deviations = [&](double value) {
        return (target(intervals.others[c], value) - expected) / spread;
      };
      return expected + spread * intervals.evidence(c).map(in_deviations).draw(random);
    });
  }

  // Hands the equations to the next line to be queued.
  void keep_equations() { draws_.set_equations(queue_.size(), equations); }

  // Queues the visited line, which has `size` cells. There is room for kLines.
  void enqueue(Index line, Index size, Random random) {
    // Adler's overrelaxation (Physical Review D 23, 1981): with this much noise, a stretched move
    // still leaves the line's conditional distribution as it is. An empty line must forget its
    // past.
    const int lane = queue_.size();
    const double stretch = stretches_.of[lane] = size == 0 ? 1 : sweep_.relaxation;
    random.normals(shocks_, std::sqrt(2 / stretch - 1));
    const double* mean = priors_.own ? priors_.own + 2 * line * mean_.size() : sweep_.mean;
    const double* precision = priors_.own ? mean + mean_.size() : sweep_.precision;
    std::copy_n(mean, mean_.size(), mean_.begin());
    std::copy_n(x_.begin(), priors_.pinned, mean_.begin());
    draws_.set_line(lane, weight_, precision, mean_.data(), shocks_.data(), x_.data());
    queue_.push_back({line, random.gamma(noise_.shape + size / 2.0)});
  }

  // Draws the queued lines, and then their noise.
  void draw() {
    draws_.draw(stretches_);
    for (int lane = 0; const auto [line, gamma] : queue_) {
      const double squares = sweep_.out[line] = draws_.take(lane++, own(line));
      noise_.own[line] = gamma / (noise_.shape + step_.level * squares / 2);
    }
    queue_.clear();
  }

  double* own(Index line) const { return sweep_.own + line * (sweep_.rank + 1); }

  NormalEquations equations;

 private:
  struct Queued {
    Index line;
    double gamma;
  };

  void set_up(Index line, bool& has_equations) {
    Random random = stream(line);
    const Lines::Measured measured = sweep_.lines.measured(line);
    const Lines::Intervals intervals = sweep_.lines.intervals(line);
    visit(line);
    const bool suspect = is_suspect(count_suspects(measured), measured.others.size());
    if (suspect || !has_equations) {
      start(measured, suspect, random);
      add(intervals, random);
      keep_equations();
    }
    has_equations = !suspect && intervals.others.empty();
    enqueue(line, measured.others.size() + intervals.others.size(), random);
  }

  double target(Index other, double value) const {
    return regressors_.gain(other) * value - regressors_.offset(other);
  }

  const HalfSweep& sweep_;
  const Regressors& regressors_;
  const FullLine& full_;
  Noise noise_;
  LinePriors priors_;
  Streams streams_;
  std::span<const GibbsStep> steps_;
  GibbsStep step_;
  double weight_ = 0, spread_ = 0;
  LineDraws draws_;
  Lanes stretches_ = {};
  Scratch<double> x_, shocks_, mean_;
  std::vector<double> errors_;
  std::vector<Queued> queue_;
};

// Draws lines whose cells are on all ranks. Each rank sets up the equations of its own cells, and
// one draws from their sum. A line's random stream passes from rank to rank, and so gives the
// values that it would give one process with the ranks' cells in that order.
class SharedSampler {
 public:
  SharedSampler(const HalfSweep& sweep, const Model& model, const GibbsStep& step)
      : sweep_(sweep),
        ranks_(*sweep.ranks),
        lines_(sweep.lines),
        noise_(model.noise),
        samplers_(make_workers<LineSampler>(sweep, model, std::span(&step, 1))) {}

  void run() {
    constexpr Index kMostNumbers = 1 << 22;  // Many, as the ranks take turns in each batch.
    const Index record_width = samplers_[0].equations.packed_size();
    in_batches(lines_.count(), record_width, kMostNumbers, [&](Index first, Index end) {
      first_ = first;
      streams_.clear();
      for (Index line = first; line < end; ++line) streams_.push_back(samplers_[0].stream(line));
      const Records counts = count();
      draw(ranks_.reduce_scatter(set_up(counts)), counts);
    });
  }

 private:
  enum Count { kMeasured, kIntervals, kSuspects, kCounts };

  // Returns each line's counts on all ranks.
  Records count() {
    Records counts(streams_.size(), kCounts);
    deal_out(counts.count, samplers_, [&](LineSampler& sampler, Index i) {
      sampler.visit(first_ + i);
      counts[i][kMeasured] = lines_.measured(first_ + i).others.size();
      counts[i][kIntervals] = lines_.intervals(first_ + i).others.size();
      counts[i][kSuspects] = sampler.count_suspects(lines_.measured(first_ + i));
    });
    return ranks_.sum(std::move(counts));
  }

  // Returns the equations of this rank's cells, and leaves the streams as all cells leave them.
  Records set_up(const Records& counts) {
    Records parts(counts.count, samplers_[0].equations.packed_size());
    const auto add_measured = [&](LineSampler& sampler, Index i, bool suspect) {
      sampler.visit(first_ + i);
      if (suspect) sampler.count_suspects(lines_.measured(first_ + i));
      sampler.start(lines_.measured(first_ + i), suspect, streams_[i]);
      sampler.equations.pack(parts[i]);
    };
    const auto is_suspect = [&](Index i) {
      return LineSampler::is_suspect(counts[i][kSuspects], counts[i][kMeasured]);
    };
    deal_out(parts.count, samplers_, [&](LineSampler& sampler, Index i) {
      if (!is_suspect(i)) add_measured(sampler, i, false);
    });
    relay([&](Index i) { return is_suspect(i) * counts[i][kMeasured]; },
          [&](LineSampler& sampler, Index i) { add_measured(sampler, i, true); });
    relay([&](Index i) { return counts[i][kIntervals]; },
          [&](LineSampler& sampler, Index i) {
            if (lines_.intervals(first_ + i).others.empty()) return;
            sampler.visit(first_ + i);
            sampler.equations.unpack(parts[i]);
            sampler.add(lines_.intervals(first_ + i), streams_[i]);
            sampler.equations.pack(parts[i]);
          });
    return parts;
  }

  // Calls body(sampler, i) on each rank in turn, for the lines with any work(i), which is the same
  // on all. The lines follow one another in pieces, so that the ranks are busy at once.
  template <class Work, class Body>
  void relay(Work work, Body body) {
    std::vector<Index> lines;
    std::vector<double> before = {0};
    for (Index i = 0; i < std::ssize(streams_); ++i) {
      if (work(i) > 0) lines.push_back(i), before.push_back(before.back() + work(i));
    }
    if (lines.empty()) return;
    constexpr double kLeastWork = 1 << 12;
    const Index pieces = std::clamp<double>(before.back() / ranks_.size / kLeastWork, 1,
                                            std::max<Index>(16, 2 * ranks_.size));
    const auto piece = [&](Index p) {
      const auto start = [&](Index at) {
        const double share = 1.0 * std::clamp<Index>(at, 0, pieces) / pieces;
        return lines.begin() +
               (std::ranges::lower_bound(before, share * before.back()) - before.begin());
      };
      return std::span<const Index>(start(p), start(p + 1));
    };
    const Index behind = (ranks_.rank + ranks_.size - 1) % ranks_.size;
    for (Index turn = 0; turn < pieces + ranks_.size - 1; ++turn) {
      const auto own = piece(turn - ranks_.rank);
      deal_out(own.size(), samplers_,
               [&](LineSampler& sampler, Index k) { body(sampler, own[k]); });
      take_streams(ranks_.pass_on(give_streams(own)), piece(turn - behind));
    }
    // The ring has brought the streams back to rank 0.
    take_streams(
        ranks_.concatenate(give_streams(std::span(lines).first(ranks_.rank ? 0 : lines.size()))),
        lines);
  }

  Records give_streams(std::span<const Index> lines) const {
    static_assert(std::is_trivially_copyable_v<Random>);
    Records states(lines.size(), ceil_div(sizeof(Random), sizeof(double)));
    for (Index k = 0; k < states.count; ++k)
      std::memcpy(states[k], &streams_[lines[k]], sizeof(Random));
    return states;
  }

  void take_streams(const Records& states, std::span<const Index> lines) {
    states.expect(lines.size());
    for (Index k = 0; k < states.count; ++k)
      std::memcpy(static_cast<void*>(&streams_[lines[k]]), states[k], sizeof(Random));
  }

  // Draws this rank's share of the lines, and learns the others' draws.
  void draw(const Records& sums, const Records& counts) {
    const Index start = ranks_.share_start(counts.count), width = sweep_.rank + 1;
    deal_out(ceil_div(sums.count, kLines), samplers_, [&](LineSampler& sampler, Index group) {
      for (Index k = group * kLines; k < std::min((group + 1) * kLines, sums.count); ++k) {
        const Index i = start + k;
        sampler.visit(first_ + i);
        sampler.equations.unpack(sums[k]);
        sampler.keep_equations();
        sampler.enqueue(first_ + i, counts[i][kMeasured] + counts[i][kIntervals], streams_[i]);
      }
      sampler.draw();
    });
    Records drawn(sums.count, width + 2);
    for (Index k = 0, line = first_ + start; k < drawn.count; ++k, ++line) {
      std::copy_n(samplers_[0].own(line), width, drawn[k]);
      drawn[k][width] = noise_.own[line], drawn[k][width + 1] = sweep_.out[line];
    }
    const Records all = ranks_.concatenate(std::move(drawn));
    all.expect(counts.count);
    for (Index i = 0, line = first_; i < all.count; ++i, ++line) {
      std::copy_n(all[i], width, samplers_[0].own(line));
      noise_.own[line] = all[i][width], sweep_.out[line] = all[i][width + 1];
    }
  }

  const HalfSweep& sweep_;
  const Ranks& ranks_;
  const Lines& lines_;
  Noise noise_;
  std::vector<LineSampler> samplers_;
  Index first_ = 0;
  std::vector<Random> streams_;  // of the batch of lines from first_ on
};

}  // namespace

void draw_lines(const HalfSweep& sweep, Noise noise, LinePriors priors, Streams streams,
                std::span<const GibbsStep> steps, Index full) {
  const Regressors regressors(sweep, noise.other);
  const FullLine full_line(sweep.lines, regressors, full);
  const Model model{regressors, full_line, noise, priors, streams};
  if (!sweep.ranks) return run_sweep<LineSampler>(sweep, model, steps);
  for (const GibbsStep& step : steps) SharedSampler(sweep, model, step).run();
}

}  // namespace ivmf
