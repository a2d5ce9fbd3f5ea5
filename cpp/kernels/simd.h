// Vectors as wide as the instruction set that this translation unit is compiled for.
//
// Like every header that kernels.cpp includes for its code, this one keeps to an anonymous
// namespace and uses no std:: template. The linker merges inline functions across translation
// units, and could otherwise give the AVX-512 copy of one to a processor without AVX-512.
#pragma once

#include "kernels/table.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define IVMF_INLINE inline __attribute__((always_inline))
#define IVMF_INLINE_LAMBDA __attribute__((always_inline))
// GCC thinks that its vector builtins may throw, and would export a symbol for unwinding.
#define IVMF_INTRINSIC inline __attribute__((nothrow))
#define IVMF_UNROLL _Pragma("GCC unroll 32")

namespace ivmf {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kRegisters = 16;
#else
constexpr int kVectorBytes = 16, kRegisters = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};
template <class T, int Bytes = kVectorBytes>
using Vector = typename VectorOf<T, Bytes>::type;

// The same lanes as unsigned integers. A cast between vector types keeps the bits.
template <class T>
struct BitsOf : VectorOf<std::uint64_t, kVectorBytes> {};
template <>
struct BitsOf<float> : VectorOf<std::uint32_t, kVectorBytes> {};
template <class T>
using Bits = typename BitsOf<T>::type;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

constexpr double kInfinity = __builtin_inf();

template <class T>
IVMF_INLINE Vector<T> load(const T* from) {
  Vector<T> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

// For a vector with many uses. GCC would load it for each, mostly across two cache lines.
template <class T>
IVMF_INLINE Vector<T> load_once(const T* from) {
  Vector<T> v = load(from);
#ifdef __x86_64__
  asm("" : "+v"(v));
#endif
  return v;
}

template <class T>
IVMF_INLINE void store(T* to, Vector<T> v) {
  __builtin_memcpy(to, &v, sizeof v);
}

template <class T>
IVMF_INLINE Vector<T> splat(T x) {
  return x * (Vector<T>{} + 1);
}

template <class V>
IVMF_INLINE V max(V a, V b) {
  return a > b ? a : b;
}

template <class V>
IVMF_INLINE V min(V a, V b) {
  return a < b ? a : b;
}

template <class T>
IVMF_INLINE Vector<T> abs(Vector<T> v) {
  return (Vector<T>)((Bits<T>)v & ~Bits<T>{} >> 1);
}

// Under -frounding-math, compilers do not vectorise a loop of roots.
template <class T>
IVMF_INTRINSIC Vector<T> sqrt(Vector<T> v) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_sqrt_ps(-1, v);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_sqrt_pd(-1, v);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_sqrt_ps(v);
  if constexpr (sizeof(T) == 8) return _mm256_sqrt_pd(v);
#else
  for (int i = 0; i < kLanes<T>; ++i)
    v[i] = sizeof(T) == 4 ? __builtin_sqrtf(v[i]) : __builtin_sqrt(v[i]);
  return v;
#endif
}

// Reads only `count` numbers, and fills up the vector with `padding`.
template <class T>
IVMF_INTRINSIC Vector<T> load_first(const T* from, int count, T padding) {
#ifdef __AVX512F__
  const __mmask16 words = (1 << count * sizeof(T) / 4) - 1;
  return (Vector<T>)_mm512_mask_loadu_ps((__m512)splat(padding), words, from);
#else
  T lanes[kLanes<T>];
  for (int i = 0; i < kLanes<T>; ++i) lanes[i] = i < count ? from[i] : padding;
  return load(lanes);
#endif
}

template <class T>
IVMF_INLINE void store_first(T* to, int count, Vector<T> v) {
  __builtin_memcpy(to, &v, count * sizeof(T));
}

// Writes an aligned vector past the caches, which saves reading the line that it replaces. Other
// threads may only read it after a full fence.
template <class T>
IVMF_INTRINSIC void stream(T* to, Vector<T> v) {
#if defined(__AVX512F__)
  _mm512_stream_ps(reinterpret_cast<float*>(to), (__m512)v);
#elif defined(__AVX2__)
  _mm256_stream_ps(reinterpret_cast<float*>(to), (__m256)v);
#else
  store(to, v);
#endif
}

// Calls visit(vectors...) along arrays of `count` numbers, and fills up the last with `padding`.
template <class T, class Visit, class... Arrays>
IVMF_INLINE void for_each_vector(Index count, T padding, Visit visit, Arrays... arrays) {
  Index at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) visit(load(arrays + at)...);
  if (at < count) visit(load_first(arrays + at, count - at, padding)...);
}

// Returns the vector whose lane l is lane l + kBy of `v`. The lanes wrap round.
template <int kBy, int... kLane, class V>
IVMF_INLINE V turn(V v) {
  constexpr int kCount = sizeof v / sizeof v[0];
  if constexpr (sizeof...(kLane) < kCount) {
    return turn<kBy, kLane..., sizeof...(kLane)>(v);
  } else {
    return V{v[(kLane + kBy) % kCount]...};
  }
}

// Returns the sums of neighbouring lanes: those of `a`, and then those of `b`.
template <int... kLane, class V>
IVMF_INLINE V add_pairs(V a, V b) {
  if constexpr (2 * sizeof...(kLane) * sizeof a[0] < sizeof a) {
    return add_pairs<kLane..., sizeof...(kLane)>(a, b);
  } else {
    return V{a[2 * kLane]..., b[2 * kLane]...} + V{a[2 * kLane + 1]..., b[2 * kLane + 1]...};
  }
}

// Returns the vector whose lane i is the sum of the lanes of v[i].
template <class T, int kCount = kLanes<T>>
IVMF_INLINE Vector<T> sum_each(const Vector<T>* v) {
  if constexpr (kCount == 1) {
    return v[0];
  } else {
    return add_pairs(sum_each<T, kCount / 2>(v), sum_each<T, kCount / 2>(v + kCount / 2));
  }
}

// Folds the lanes together with `combine`, halving the vector at each step.
template <class T, int Bytes = kVectorBytes, class Combine>
IVMF_INLINE T fold(Vector<T, Bytes> v, Combine combine) {
  if constexpr (Bytes == 2 * sizeof(T)) {
    return combine(v[0], v[1]);
  } else {
    Vector<T, Bytes / 2> halves[2];
    __builtin_memcpy(halves, &v, Bytes);
    return fold<T, Bytes / 2>(combine(halves[0], halves[1]), combine);
  }
}

template <class T>
IVMF_INLINE T sum_lanes(Vector<T> v) {
  return fold<T>(v, [](auto a, auto b) { return a + b; });
}

template <class T>
IVMF_INLINE T min_lane(Vector<T> v) {
  return fold<T>(v, [](auto a, auto b) { return min(a, b); });
}

}  // namespace
}  // namespace ivmf
