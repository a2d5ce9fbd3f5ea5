// Uninitialised scratch memory that starts on a cache line.
#pragma once

#include <memory>
#include <new>

#include "base/view.h"

namespace ivmf {

template <class T>
class Buffer {
 public:
  explicit Buffer(Index size) : data_(new (kCacheLine) T[size]) {}

  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data_[i]; }

 private:
  static constexpr std::align_val_t kCacheLine{64};
  struct Release {
    void operator()(T* data) const { ::operator delete[](data, kCacheLine); }
  };
  std::unique_ptr<T[], Release> data_;
};

}  // namespace ivmf
