// Small dense linear algebra with one mixture component in each lane. The loops read as those for
// one matrix, and run at the speed of one. lanes_table.h says what each computes.
#pragma once

#include "kernels/approximate.h"

namespace ivmf {
namespace {
namespace lanes {

// As many lanes of an array as this instruction set's vectors hold.
struct Slice {
  typedef double Element __attribute__((vector_size(kVectorBytes), aligned(8), may_alias));
  double* first;

  IVMF_INLINE Element& operator[](Index i) const {
    return *reinterpret_cast<Element*>(first + i * kComponents);
  }
  IVMF_INLINE Slice row(Index i) const { return {first + triangle(i) * kComponents}; }
};

template <class Body, class... Arrays>
IVMF_INLINE void for_each_slice(Body body, Arrays... arrays) {
  for (int lane = 0; lane < kComponents; lane += kLanes<double>) {
    body(Slice{const_cast<double*>(reinterpret_cast<const double*>(arrays)) + lane}...);
  }
}

IVMF_INLINE void subtract(Slice to, Doubles weight, Slice from, Index count) {
  for (Index j = 0; j < count; ++j) to[j] -= weight * from[j];
}

IVMF_INLINE Doubles dot(Slice a, Slice b, Index count) {
  Doubles even = count % 2 ? a[count - 1] * b[count - 1] : Doubles{}, odd = {};
  for (Index j = 1; j < count; j += 2) even += a[j - 1] * b[j - 1], odd += a[j] * b[j];
  return even + odd;
}

// Adds the part of A r that kRows rows of the triangle hold, and their mirror image. Several rows
// at a time share the loads and stores of r and y.
template <int kRows>
IVMF_INLINE void pull_rows(Slice a, Index top, Slice r, Slice y) {
  Doubles sums[kRows] = {}, own[kRows];
  for (int i = 0; i < kRows; ++i) own[i] = r[top + i];
  for (Index j = 0; j < top; ++j) {
    Doubles mirrored = y[j];
    const Doubles other = r[j];
    IVMF_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Doubles entry = a.row(top + i)[j];
      sums[i] += entry * other, mirrored += entry * own[i];
    }
    y[j] = mirrored;
  }
  IVMF_UNROLL
  for (int i = 0; i < kRows; ++i) {
    IVMF_UNROLL
    for (int j = 0; j < kRows; ++j) {
      sums[i] += a.row(top + max(i, j))[top + min(i, j)] * own[j];
    }
    y[top + i] = sums[i];
  }
}

void pull(const Lanes* a, Index n, const double* x, const Lanes* centre, Lanes* offset, Lanes* y,
          Lanes* distance) {
  const auto body = [&](Slice a, Slice centre, Slice r, Slice y, Slice distance) {
    for (Index j = 0; j < n; ++j) r[j] = x[j] - centre[j];
    Index top = 0;
    for (; top < n % 4; ++top) pull_rows<1>(a, top, r, y);
    for (; top < n; top += 4) pull_rows<4>(a, top, r, y);
    distance[0] = dot(r, y, n);
  };
  for_each_slice(body, a, centre, offset, y, distance);
}

// Eliminates the kCount unknowns before `end`. The rows above take all their updates in one pass.
template <int kCount>
IVMF_INLINE void eliminate(Slice a, Index end) {
  const Index top = end - kCount;
  for (Index i = end - 1; i >= top; --i) {
    const Slice pivot = a.row(i);
    const Doubles scale = sqrt<double>(1 / pivot[i]);
    for (Index j = 0; j <= i; ++j) pivot[j] *= scale;
    for (Index j = i - 1; j >= top; --j) subtract(a.row(j), pivot[j], pivot, j + 1);
  }
  for (Index i = top - 1; i >= 0; --i) {
    Doubles weights[kCount];
    IVMF_UNROLL for (int p = 0; p < kCount; ++p) weights[p] = a.row(top + p)[i];
    for (Index j = 0; j <= i; ++j) {
      Doubles entry = a.row(i)[j];
      IVMF_UNROLL for (int p = 0; p < kCount; ++p) entry -= weights[p] * a.row(top + p)[j];
      a.row(i)[j] = entry;
    }
  }
}

// Eliminates from the last unknown to the first, so that every update runs along a packed row.
void factor(Lanes* a, Index n) {
  const auto body = [&](Slice a) {
    Index end = n;
    for (; end >= 8; end -= 4) eliminate<4>(a, end);
    for (; end > 0; --end) eliminate<1>(a, end);
  };
  for_each_slice(body, a);
}

void solve(const Lanes* l, Index n, Lanes* x) {
  const auto body = [&](Slice l, Slice x) {
    for (Index i = 0; i < n; ++i) x[i] = (x[i] - dot(l.row(i), x, i)) * (1 / l.row(i)[i]);
  };
  for_each_slice(body, l, x);
}

void solve_transposed(const Lanes* l, Index n, Lanes* x) {
  const auto body = [&](Slice l, Slice x) {
    for (Index i = n - 1; i >= 0; --i) subtract(x, x[i] *= 1 / l.row(i)[i], l.row(i), i);
  };
  for_each_slice(body, l, x);
}

void divide(const Lanes* l, Index n, Lanes* t) {
  const auto body = [&](Slice l, Slice t) {
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < i; ++j) subtract(t.row(i), l.row(i)[j], t.row(j), j + 1);
      const Doubles inverse = 1 / l.row(i)[i];
      for (Index j = 0; j <= i; ++j) t.row(i)[j] *= inverse;
    }
  };
  for_each_slice(body, l, t);
}

void square(const Lanes* g, Index n, Lanes* a) {
  const auto body = [&](Slice g, Slice a) {
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j) a.row(i)[j] = dot(g.row(i), g.row(j), j + 1);
    }
  };
  for_each_slice(body, g, a);
}

void log_determinant(const Lanes* l, Index n, Lanes* out) {
  constexpr Index kRun = 16;  // pivots whose product cannot overflow
  const auto body = [&](Slice l, Slice out) {
    out[0] = Doubles{};
    for (Index start = 0; start < n; start += kRun) {
      Doubles product = splat(1.0);
      for (Index i = start; i < min(n, start + kRun); ++i) product *= l.row(i)[i];
      out[0] += logarithm(product);
    }
  };
  for_each_slice(body, l, out);
}

void marginalise(const Lanes* a, const Lanes* y, const Index* picks, Index n, Marginal out) {
  const auto gather = [&](Slice a, Slice y, Slice l, Slice shift) {
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j) l.row(i)[j] = a.row(picks[i])[picks[j]];
      shift[i] = y[picks[i]];
    }
  };
  for_each_slice(gather, a, y, out.factor, out.shift);
  factor(out.factor, n);
  solve_transposed(out.factor, n, out.shift);
  log_determinant(out.factor, n, out.log_root);
  const auto shorten = [&](Slice shift, Slice distance) {
    distance[0] = max(distance[0] - dot(shift, shift, n), Doubles{});
  };
  for_each_slice(shorten, out.shift, out.distance);
}

double odds(const Lanes* log_weight, const Lanes* log_root, double power, double freedom,
            const Lanes* distance, Lanes* out) {
  double top = -kInfinity;
  const auto weigh = [&](Slice log_weight, Slice log_root, Slice distance, Slice out) {
    out[0] = log_weight[0] - log_root[0] - power * logarithm(freedom + distance[0]);
    top = max(top, -min_lane<double>(-out[0]));
  };
  for_each_slice(weigh, log_weight, log_root, distance, out);
  for_each_slice([&](Slice out) { out[0] = exponential(out[0] - top); }, out);
  return top;
}

}  // namespace lanes

constexpr LaneKernels kLaneKernels = {
    lanes::pull,   lanes::factor, lanes::solve,           lanes::solve_transposed,
    lanes::divide, lanes::square, lanes::log_determinant, lanes::marginalise,
    lanes::odds};

}  // namespace
}  // namespace ivmf
