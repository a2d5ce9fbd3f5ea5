// Lines whose cells are spread over the ranks of a job, and what the core asks of those ranks.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <stdexcept>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"

namespace ivmf {

// A few numbers for each of some lines.
struct Records {
  Records(Index count, Index width) : count(count), width(width), numbers(count * width) {}
  double* operator[](Index i) const { return numbers.data() + i * width; }
  void expect(Index due) const {
    if (count != due) throw std::runtime_error("the ranks disagree about the lines");
  }

  Index count, width;
  Buffer<double> numbers;
};

// The collectives are those of ivmf/_runtime/communicator.py, and run on the calling thread.
struct Ranks {
  Index rank, size;
  std::function<Records(Records)> sum, reduce_scatter, concatenate, pass_on;

  // Where the share of `count` records that reduce_scatter leaves on this rank begins.
  Index share_start(Index count) const { return count * rank / size; }
};

// Calls body(first, end) on runs of the lines that are short enough for their records to be held.
template <class Body>
void in_batches(Index lines, Index record_width, Index most_numbers, Body body) {
  const Index batches = std::min(lines, ceil_div(lines * record_width, most_numbers));
  for (Index b = 0; b < batches; ++b) body(lines * b / batches, lines * (b + 1) / batches);
}

// Calls body(worker, i) for i from 0 to count - 1. Each thread has one of the workers.
template <class Worker, class Body>
void deal_out(Index count, std::vector<Worker>& workers, Body body) {
  const Index team = std::min(count, std::ssize(workers));
  const Index run = std::clamp<Index>(count / (64 * workers.size()), 1, 64);
  std::atomic<Index> next = 0;
  share_out(team, team, [&](Index thread, Index) {
    for (Index start; (start = next.fetch_add(run)) < count;) {
      for (Index i = start; i < std::min(start + run, count); ++i) body(workers[thread], i);
    }
  });
}

}  // namespace ivmf
