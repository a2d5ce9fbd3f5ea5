// Chooses, at run time, which copy of the kernels the algorithms call.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "kernels/table.h"

namespace ivmf {

// The paths that this processor can run, slowest first. The last is in use at the start.
std::vector<std::string> kernel_paths();
std::string kernel_path();

// Throws std::invalid_argument unless `name` is one of kernel_paths().
void use_kernel_path(const std::string& name);

const Kernels& kernels();

template <class T>
const TypedKernels<T>& kernels_for() {
  if constexpr (std::is_same_v<T, float>) {
    return kernels().f32;
  } else {
    return kernels().f64;
  }
}

}  // namespace ivmf
