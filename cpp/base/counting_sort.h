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
    for_each([](Index, Index& count) { ++count; });
    for (Index k = 0; k < keys; ++k) {
      Index end = starts_[k];
      for (Index part = 0; part < team_; ++part)
        end += std::exchange(cursors_[part * keys + k], end);
      starts_[k + 1] = end;
    }
  }

  // Where each key's items begin, and at the end their number.
  const std::vector<Index>& starts() const { return starts_; }

  // Calls put(item, place) for each item. Once only.
  template <class Put>
  void place(Put put) {
    for_each([&](Index item, Index& cursor) { put(item, cursor++); });
  }

 private:
  template <class Visit>
  void for_each(Visit visit) {
#pragma omp parallel for num_threads(team_)
    for (Index part = 0; part < team_; ++part) {
      Index* cursors = cursors_.data() + part * keys_;
      for (Index item = size_ * part / team_, end = size_ * (part + 1) / team_; item < end;
           ++item) {
        if (const Index k = key_(item); k >= 0) visit(item, cursors[k]);
      }
    }
  }

  Index size_, keys_;
  Key key_;
  Index team_;
  std::vector<Index> cursors_, starts_;
};

}  // namespace ivmf
