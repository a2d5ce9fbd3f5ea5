// Gibbs sampling for a table whose rows come from a mixture of multivariate t distributions:
//
//   row | component k, weight w  ~  Normal(mean[k] + covariates · effects, (w precision[k])⁻¹)
//   w ~ Gamma(ν/2, rate = ν/2)
//
// Each cell is known to lie in an interval. t_mixture_row.h draws one row, t_mixture_chain.cpp
// draws the parameters and gives their priors, and t_mixture_fold.cpp answers for given rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/evidence.h"
#include "base/threads.h"
#include "kernels/lanes_table.h"

namespace ivmf {

inline Index packed(Index i, Index j) { return triangle(std::max(i, j)) + std::min(i, j); }

// What may show that a measured cell is an outlier. The values drawn for intervals follow that
// verdict and then uphold it, even if it is wrong, so only models saved in format 2 go by kAll.
enum class Witnesses { kNone, kMeasured, kAll };

// Columns are standardised.
struct Table {
  Index rows, cols, terms;
  const double *lo, *hi;     // rows x cols
  const double* covariates;  // rows x terms
  Witnesses witnesses;

  Evidence evidence(Index i, Index j) const { return {lo[i * cols + j], hi[i * cols + j]}; }
};

// One draw of all that a row's distribution depends on.
struct Components {
  Lanes* means;        // cols
  Lanes* precisions;   // triangle(cols)
  Lanes* log_weights;  // the log of the component's share, plus half that of its precision's det
  double* freedom;     // ν
  double* effects;     // terms x cols
};

// What is drawn for one row, or for all rows one after another.
struct RowState {
  double* values;  // each inside its cell, unless it is an outlier
  bool* outlier;   // whether a measured cell is set aside as a mistake
  std::uint8_t* component;

  RowState row(Index i, Index cols) const {
    return {values + i * cols, outlier + i * cols, component + i};
  }
};

// How strongly the components are shrunk toward each other.
struct Shrinkage {
  double covariances;  // d - cols
  double diagonal;     // d₀ - cols
  double means;        // κ
};

struct MixtureChain {
  Components components;
  RowState rows;
  Shrinkage* shrinkage;
  double *centre, *diagonal;  // cols each: m and a
  double* effect_precisions;  // groups x cols
  std::uint64_t seed;
};

struct MixtureSweep {
  Table table;
  const double* rounding;      // for each column, the variance that its values do not show
  const std::int32_t* groups;  // for each term, the covariate that it comes from
  Index group_count;
  Index number;  // keys the random streams
  bool warming;  // rows keep their components, empty ones stay closed, and ν and the shrinkage are
                 // held
};

// Each chain runs on one thread.
void sweep_mixture(const MixtureSweep& sweep, std::span<const MixtureChain> chains, int threads);

// For each cell that is not measured, in row order, and each draw: the normal distribution that the
// cell has before it is cut to its interval.
struct HiddenNormals {
  float *centres, *spreads;
};

// Takes each row through the draws, a step for each. A row's result depends on that row and the
// seed alone.
void condition_rows(const Table& table, std::span<const Components> draws, std::uint64_t seed,
                    HiddenNormals normals, int threads, const Poll& poll);

// Likewise, and also writes the cells' `values`, which are joint within a row and independent
// between rows. A row with intervals takes about `steps` to forget its start, and again as many in
// all between the draws. It needs none of those if there are `restarts` (draws x intervals, in row
// order): the values that a chain had in the intervals when each draw was kept.
void draw_rows(const Table& table, std::span<const Components> draws, const float* restarts,
               Index steps, std::uint64_t seed, HiddenNormals normals, double* values, int threads,
               const Poll& poll);

}  // namespace ivmf
