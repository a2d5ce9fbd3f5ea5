#include "kernels/dispatch.h"

#include <atomic>
#include <stdexcept>

namespace ivmf {
namespace {

struct Path {
  const char* name;
  const Kernels* kernels;
};

std::vector<Path> find_paths() {
  std::vector<Path> found = {{"baseline", &baseline_kernels}};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    found.push_back({"avx2", &avx2_kernels});
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    found.push_back({"avx512", &avx512_kernels});
  }
#endif
  return found;
}

const std::vector<Path> paths = find_paths();
std::atomic<const Path*> active = &paths.back();

}  // namespace

std::vector<std::string> kernel_paths() {
  std::vector<std::string> names;
  for (const Path& path : paths) names.push_back(path.name);
  return names;
}

std::string kernel_path() { return active.load()->name; }

void use_kernel_path(const std::string& name) {
  std::string choices;
  for (const Path& path : paths) {
    if (name == path.name) {
      active = &path;
      return;
    }
    choices += std::string(choices.empty() ? "" : ", ") + path.name;
  }
  throw std::invalid_argument("this processor has no kernel path '" + name +
                              "': unset IVMF_KERNEL or set it to one of " + choices);
}

const Kernels& kernels() { return *active.load()->kernels; }

}  // namespace ivmf
