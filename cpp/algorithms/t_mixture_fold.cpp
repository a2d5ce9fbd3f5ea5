// Rows' hidden values, given kept draws of a mixture's parameters.
#include "algorithms/t_mixture_row.h"

namespace ivmf {
namespace {

// This many rows meet each draw together, while it is in the cache.
constexpr Index kBlock = 64;

// The steps that a row takes to forget its start. Missing values are drawn exactly, so a row
// without intervals needs steps only to find its outliers.
constexpr Index kSettleMissing = 2, kSettleIntervals = 12;

struct Row {
  Index hidden = 0, intervals = 0;
  // From the row's rounded cells, so that its result does not depend on where it stands.
  std::uint64_t key = 0;

  Row(const Table& table, Index i) {
    for (Index j = 0; j < table.cols; ++j) {
      const Evidence cell = table.evidence(i, j);
      hidden += !cell.is_exact(), intervals += cell.is_interval();
      key = Random(key, cell.is_exact() ? std::llround(std::numbers::e * cell.lo + 1e3) : 0).bits();
    }
  }
};

// The rows of one block, at their start.
class Block {
 public:
  Block(const Table& table, Index first)
      : first(first),
        end(std::min(table.rows, first + kBlock)),
        sampler(table),
        table_(table),
        cols_(table.cols),
        values_(kBlock * cols_),
        outliers_(kBlock * cols_) {
    // Each value is at the point of its cell that is nearest the centre.
    for (Index i = first; i < end; ++i) {
      for (Index j = 0; j < cols_; ++j) state(i).values[j] = table.evidence(i, j).nearest(0);
    }
    std::fill_n(outliers_.data(), kBlock * cols_, false);
  }

  RowState state(Index i) {
    return RowState{values_.data(), outliers_.data(), components_}.row(i - first, cols_);
  }

  // Moves the values in a row's intervals to these.
  void restart(Index i, const float* values) {
    for (Index j = 0; j < cols_; ++j) {
      const Evidence cell = table_.evidence(i, j);
      if (cell.is_interval()) state(i).values[j] = cell.nearest(*values++);
    }
  }

  const Index first, end;
  RowSampler sampler;

 private:
  const Table& table_;
  Index cols_;
  Buffer<double> values_;
  Buffer<bool> outliers_;
  std::uint8_t components_[kBlock] = {};
};

// Calls visit(block) for each block of rows, which take about `steps` steps each.
template <class Visit>
void for_each_block(const Table& table, Index steps, int threads, const Poll& poll, Visit visit) {
  const double operations = kBlock * steps * (table.cols + 20.0) * (table.cols + 20.0);
  const Index blocks = ceil_div(table.rows, kBlock);
  const Index batch = threads * (1 + static_cast<Index>(5e8 / operations));
  for (Index start = 0; start < blocks; start += batch) {
    const Index stop = std::min(blocks, start + batch);
    const int team = team_size(threads, operations * (stop - start));
    share_out(stop - start, team, [&](Index first, Index end) {
      for (Index b = start + first; b < start + end; ++b) {
        Block block(table, b * kBlock);
        visit(block);
      }
    });
    poll();
  }
}

// The random numbers of a row under one draw, and the steps that it takes before the recorded one.
struct Visit {
  Random random;
  Index steps;
};

// Takes each row through the draws, as plan(row, its number, the draw's number) says.
template <class Plan>
void follow(const Table& table, std::span<const Components> draws, HiddenNormals normals,
            const float* restarts, double* values, int threads, const Poll& poll, Plan plan) {
  const Index count = std::ssize(draws);
  std::vector<Row> rows;
  std::vector<Index> starts = {0}, intervals_before = {0};
  for (Index i = 0; i < table.rows; ++i) {
    starts.push_back(starts.back() + rows.emplace_back(table, i).hidden * count);
    intervals_before.push_back(intervals_before.back() + rows.back().intervals);
  }
  for_each_block(table, count + kSettleIntervals, threads, poll, [&](Block& block) {
    std::vector<Visit> visits;
    std::vector<RowTask> tasks;
    for (Index d = 0; d < count; ++d) {
      visits.clear();
      for (Index i = block.first; i < block.end; ++i) {
        visits.push_back(plan(rows[i], i, d));
        if (restarts)
          block.restart(i, restarts + d * intervals_before.back() + intervals_before[i]);
      }
      block.sampler.use(draws[d]);
      for (Index left = std::ranges::max(visits, {}, &Visit::steps).steps; left >= 0; --left) {
        tasks.clear();
        for (Index i = block.first; i < block.end; ++i) {
          Visit& visit = visits[i - block.first];
          if (rows[i].hidden == 0 || visit.steps < left) continue;
          const Record record{normals.centres + starts[i] + d, normals.spreads + starts[i] + d,
                              count};
          tasks.push_back({i, block.state(i), &visit.random, left ? Record{} : record});
        }
        block.sampler.step(tasks, false, [](Index, const RowStep&) {});
      }
      for (Index i = block.first; values && i < block.end; ++i) {
        for (Index j = 0, at = starts[i] + d; j < table.cols; ++j) {
          if (!table.evidence(i, j).is_exact()) values[at] = block.state(i).values[j], at += count;
        }
      }
    }
  });
}

}  // namespace

void condition_rows(const Table& table, std::span<const Components> draws, std::uint64_t seed,
                    HiddenNormals normals, int threads, const Poll& poll) {
  const auto plan = [&](const Row& row, Index, Index d) {
    const Index first = row.intervals ? kSettleIntervals : kSettleMissing;
    return Visit{Random(seed + row.key, d), d == 0 ? first : 0};
  };
  follow(table, draws, normals, nullptr, nullptr, threads, poll, plan);
}

void draw_rows(const Table& table, std::span<const Components> draws, const float* restarts,
               Index steps, std::uint64_t seed, HiddenNormals normals, double* values, int threads,
               const Poll& poll) {
  const Index count = std::ssize(draws);
  const auto plan = [&](const Row& row, Index i, Index d) {
    const bool is_unsettled = row.intervals && !restarts;
    const Index first = is_unsettled ? steps : std::min(steps, kSettleMissing);
    const Index between = is_unsettled ? ceil_div(steps, count) : 0;
    return Visit{Random(seed, i * count + d), d == 0 ? first : between};
  };
  follow(table, draws, normals, restarts, values, threads, poll, plan);
}

}  // namespace ivmf
