// NumPy arrays as views. Nothing here converts or copies, and every check guards memory.
#pragma once

#include <pybind11/pybind11.h>

#include <pybind11/numpy.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <type_traits>

#include "base/view.h"

namespace ivmf {

namespace py = pybind11;
using namespace py::literals;
using Array = const py::array&;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// The array's memory as T, which is const unless the core writes to it.
template <class T>
T* elements(const py::array& array) {
  require(py::isinstance<py::array_t<std::remove_const_t<T>>>(array), "wrong element type");
  require(std::is_const_v<T> || array.writeable(), "the array is read-only");
  require(array.size() == 0 || reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0,
          "the array is not aligned");
  return static_cast<T*>(const_cast<void*>(array.data()));
}

// The memory of a C-contiguous array that must have exactly this shape.
template <class T>
T* contiguous(const py::array& array, std::initializer_list<Index> shape) {
  require(std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim()),
          "wrong shape");
  require(array.flags() & py::array::c_style, "the array is not contiguous");
  return elements<T>(array);
}

template <class T>
View<T> view(const py::array& array) {
  constexpr Index size = sizeof(T);
  require(array.ndim() == 2, "expected a matrix");
  const auto stride = [&](int axis) {
    require(array.shape(axis) < 2 || array.strides(axis) % size == 0, "the array is not aligned");
    return array.strides(axis) / size;
  };
  return {elements<T>(array), array.shape(0), array.shape(1), stride(0), stride(1)};
}

template <class T>
IntervalView<T> view(const py::array& lo, const py::array& hi) {
  const IntervalView<T> x{view<T>(lo), view<T>(hi)};
  require(x.lo.rows == x.hi.rows && x.lo.cols == x.hi.cols, "the ends differ in shape");
  return x;
}

// Calls body(T{}) with T = float or double, whichever `array` holds.
template <class Body>
auto with_precision(const py::array& array, Body body) {
  return py::isinstance<py::array_t<float>>(array) ? body(float{}) : body(double{});
}

template <class Body>
auto without_gil(Body body) {
  const py::gil_scoped_release release;
  return body();
}

// A Poll for code that runs without the GIL: it lets Ctrl-C through, ten times a second.
class SignalPoll {
 public:
  void operator()() {
    if (Clock::now() - last_ < std::chrono::milliseconds(100)) return;
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    last_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

inline int checked_threads(int threads) {
  require(threads > 0, "the number of threads must be positive");
  return threads;
}

}  // namespace ivmf
