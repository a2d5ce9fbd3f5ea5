// A stable, threaded counting sort, whose result does not depend on the number of threads.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/threads.h"

namespace ivmf {

// Sorts the items 0 to size - 1 by key(item), which is below `keys`, or negative to leave it out.
// Each thread takes one stretch of the items, and has its own cursor for every key.
template <class Key>
class CountingSort {
 public:
  CountingSort(Index size, Index keys, Key key, int threads)
      : size_(size),
        keys_(keys),
        key_(key),
        team_(team_size(threads, size / (1 + keys / 16384.0))),  // so that cursors stay few
        cursors_(team_ * keys),
        starts_(keys + 1) {
    place([](Index) {}, [](Index, Index) {});  // From zero, the cursors count their keys.
    for (Index k = 0; k < keys; ++k) {
      Index end = starts_[k];
      for (Index part = 0; part < team_; ++part)
        end += std::exchange(cursors_[part * keys + k], end);
      starts_[k + 1] = end;
    }
  }

  // Where each key's items begin, and at the end their number.
  const std::vector<Index>& starts() const { return starts_; }

  // Calls put(item, place) for each item. Once only. A batch of places goes to expect(place) first,
  // which should prefetch, so that their cache misses overlap.
  template <class Expect, class Put>
  void place(Expect expect, Put put) {
    constexpr Index kBatch = 128;
#pragma omp parallel for num_threads(team_)
    for (Index part = 0; part < team_; ++part) {
      Index* cursors = cursors_.data() + part * keys_;
      const Index end = size_ * (part + 1) / team_;
      for (Index first = size_ * part / team_; first < end; first += kBatch) {
        Index items[kBatch], slots[kBatch], count = 0;
        for (Index item = first; item < std::min(first + kBatch, end); ++item) {
          items[count] = item, slots[count] = key_(item);
          count += slots[count] >= 0;
        }
        for (Index i = 0; i < count; ++i) expect(slots[i] = cursors[slots[i]]++);
        for (Index i = 0; i < count; ++i) put(items[i], slots[i]);
      }
    }
  }

 private:
  Index size_, keys_;
  Key key_;
  Index team_;
  std::vector<Index> cursors_, starts_;
};

}  // namespace ivmf
