// The inner loop of the assignment solver: one step of Dijkstra's search on a dense row.
#pragma once

#include "kernels/simd.h"

namespace ivmf {
namespace {

Index relax(const Frontier& frontier, Index row, const double* costs, double shift) {
  constexpr int kStep = kLanes<double>;
  const auto [size, price, taken, distance, previous_row] = frontier;
  const Index whole = size - size % kStep;

  Vector<double> any_lanes = splat(kInfinity), free_lanes = any_lanes;
  for (Index j = 0; j < whole; j += kStep) {
    const Vector<double> old = load(distance + j);
    const Vector<double> through = load(costs + j) - load(price + j) + shift;
    const Vector<double> best = min(through, old);
    store(previous_row + j, through < old ? splat(row) : load(previous_row + j));
    store(distance + j, best);
    any_lanes = min(any_lanes, best);
    free_lanes = min(free_lanes, best + load(taken + j));
  }
  double nearest = min_lane<double>(any_lanes), nearest_free = min_lane<double>(free_lanes);
  for (Index j = whole; j < size; ++j) {
    const double through = costs[j] - price[j] + shift;
    if (through < distance[j]) distance[j] = through, previous_row[j] = row;
    nearest = min(nearest, distance[j]);
    nearest_free = min(nearest_free, distance[j] + taken[j]);
  }
  if (nearest == kInfinity) return -1;

  // Skip whole stretches that cannot hold the minimum, then look at single columns.
  constexpr int kStretch = 4 * kStep;
  for (Index start = 0;; start += kStretch) {
    if (start + kStretch <= size) {
      const double* d = distance + start;
      const auto least =
          min(min(load(d), load(d + kStep)), min(load(d + 2 * kStep), load(d + 3 * kStep)));
      if (min_lane<double>(least) > nearest) continue;
    }
    for (Index j = start; j < min(start + kStretch, size); ++j) {
      if (distance[j] == nearest && (nearest_free > nearest || taken[j] == 0)) return j;
    }
  }
}

}  // namespace
}  // namespace ivmf
