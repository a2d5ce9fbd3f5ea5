// Counting the cells that are given more than once.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/buffer.h"
#include "base/cells.h"
#include "base/counting_sort.h"

namespace ivmf {

// Marks each place in a map of the matrix, with a bit for each.
inline Index count_repeats_by_map(Cells cells, Index rows, Index cols) {
  std::vector<std::uint64_t> map(ceil_div(rows * cols, 64));
  Index repeats = 0;
  for (Index c = 0; c < cells.size; ++c) {
    const std::uint64_t place = cells.rows[c] * cols + cells.cols[c];
    repeats += map[place / 64] >> place % 64 & 1;
    map[place / 64] |= std::uint64_t{1} << place % 64;
  }
  return repeats;
}

// Places are hashed, one to one, and dealt by their top bits into buckets whose hash tables fit in
// cache. That is several times faster than sorting them.
inline Index count_repeats_by_hash(Cells cells, int threads) {
  constexpr Index kBucketCells = 1 << 15;
  const int bits = std::clamp<int>(std::bit_width<std::uint64_t>(cells.size / kBucketCells), 1, 12);
  const Index buckets = Index{1} << bits, team = team_size(threads, cells.size);
  const auto hash = [cells](Index c) {
    std::uint64_t x = 1 + (std::uint64_t(cells.rows[c]) << 32 | cells.cols[c]);  // never 0
    x *= 0x9e3779b97f4a7c15;
    return (x ^ x >> 32) * 0xbf58476d1ce4e5b9;
  };
  CountingSort sort(
      cells.size, buckets, [=](Index c) -> Index { return hash(c) >> (64 - bits); }, threads);
  const Buffer<std::uint64_t> hashes(cells.size);
  sort.place([&](Index at) { __builtin_prefetch(&hashes[at], 1); },
             [&](Index c, Index at) { hashes[at] = hash(c); });
  const std::vector<Index>& starts = sort.starts();
  Index largest = 0;
  for (Index b = 0; b < buckets; ++b) largest = std::max(largest, starts[b + 1] - starts[b]);

  const auto table_bits = [](Index size) -> int {
    return std::bit_width<std::uint64_t>(2 * size + 1);
  };
  const Buffer<std::uint64_t> tables(team << table_bits(largest));
  Index repeats = 0;
#pragma omp parallel for num_threads(team) reduction(+ : repeats)
  for (Index bucket = 0; bucket < buckets; ++bucket) {
    const int width = table_bits(starts[bucket + 1] - starts[bucket]);
    const Index slots = Index{1} << width;
    std::uint64_t* table = &tables[Index{thread_number()} << table_bits(largest)];
    std::fill_n(table, slots, 0);
    for (Index c = starts[bucket]; c < starts[bucket + 1]; ++c) {
      Index slot = hashes[c] << bits >> (64 - width);
      while (table[slot] != 0 && table[slot] != hashes[c]) slot = (slot + 1) & (slots - 1);
      repeats += std::exchange(table[slot], hashes[c]) != 0;
    }
  }
  return repeats;
}

// Returns how many cells repeat the place of an earlier one. Their ends are not read.
inline Index count_repeats(Cells cells, int threads) {
  constexpr Index kCachedBits = 1 << 27;
  std::int32_t last_row = 0, last_col = 0;
  for (Index c = 0; c < cells.size; ++c) {
    last_row = std::max(last_row, cells.rows[c]), last_col = std::max(last_col, cells.cols[c]);
  }
  const Index rows = last_row + 1, cols = last_col + 1;
  // The map is quicker if it fits in cache, and is no larger than the hashes.
  return rows * cols <= std::min(kCachedBits, 64 * cells.size)
             ? count_repeats_by_map(cells, rows, cols)
             : count_repeats_by_hash(cells, threads);
}

}  // namespace ivmf
