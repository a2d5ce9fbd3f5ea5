// The module ivmf._core. Its types are in ivmf/_core.pyi.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdlib>

#include "base/threads.h"
#include "kernels/dispatch.h"

namespace ivmf {
void bind_linalg(pybind11::module_& module);
void bind_cells(pybind11::module_& module);
void bind_completion(pybind11::module_& module);
void bind_detection(pybind11::module_& module);
void bind_t_mixture(pybind11::module_& module);
void bind_regression(pybind11::module_& module);
void bind_text(pybind11::module_& module);
void bind_c_api(pybind11::module_& module);
}  // namespace ivmf

PYBIND11_MODULE(_core, module) {
  using namespace ivmf;
  make_threads_survive_fork();
  if (const char* forced = std::getenv("IVMF_KERNEL"); forced && *forced) use_kernel_path(forced);

  module.attr("openmp") = kOpenMP;
  module.attr("compiler") = __VERSION__;
  module.def("available_threads", available_threads);
  module.def("kernel_paths", kernel_paths);
  module.def("kernel_path", kernel_path);
  module.def("use_kernel_path", use_kernel_path, pybind11::arg("name"));
  bind_linalg(module);
  bind_cells(module);
  bind_completion(module);
  bind_detection(module);
  bind_t_mixture(module);
  bind_regression(module);
  bind_text(module);
  bind_c_api(module);
}
