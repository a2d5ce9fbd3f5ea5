// The C interface to ivmf's core, for other compiled extensions. Cython code reaches it through
// ivmf/capi.pxd. There is nothing to link: ivmf_import() fetches a table of functions.
//
// No function in the table needs the GIL or throws. Each checks its arguments, and writes to no
// output unless it returns IVMF_OK. `threads` must be positive and never changes a result.
#ifndef IVMF_H
#define IVMF_H

#include <Python.h>
#include <stdint.h>

// Rises with every change to this file that compiled code could notice.
#define IVMF_API_VERSION 1
#define IVMF_API_CAPSULE "ivmf._core.c_api"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { IVMF_OK, IVMF_INVALID_ARGUMENT, IVMF_OUT_OF_MEMORY, IVMF_FAILED } ivmf_status;

// A matrix in any layout. As in NumPy, strides count bytes and may be zero or negative.
typedef struct {
  void* data;
  int64_t rows, cols, row_stride, col_stride;
} ivmf_matrix;

// The two ends of an interval matrix. For an operand of points, give one matrix twice.
typedef struct {
  ivmf_matrix lo, hi;
} ivmf_intervals;

// The known cells of a sparse interval matrix: four vectors of length `size`.
typedef struct {
  int64_t size;
  const int32_t *rows, *cols;
  const double *lo, *hi;
} ivmf_cells;

// A copy of some cells, arranged for SGD.
typedef struct ivmf_grid ivmf_grid;

typedef struct {
  int version;  // stays first in every version

  // Why this thread's last failed call failed.
  const char* (*last_error)(void);

  // out = the hull of a * b, rounded outward, in double or in float. `out` overlaps no operand.
  ivmf_status (*product_f64)(ivmf_intervals a, ivmf_intervals b, ivmf_intervals out, int threads);
  ivmf_status (*product_f32)(ivmf_intervals a, ivmf_intervals b, ivmf_intervals out, int threads);

  // Gives each row its own column at the least total cost. `costs` is row-major, rows <= cols,
  // and a cost of +inf forbids a pair.
  ivmf_status (*assign)(const double* costs, int64_t rows, int64_t cols, int64_t* col_of_row);

  // Arranges the cells of a rows x cols matrix. `seed` sets their order within a block.
  ivmf_status (*new_grid)(ivmf_cells cells, int64_t rows, int64_t cols, uint64_t seed, int threads,
                          ivmf_grid** grid);
  void (*free_grid)(ivmf_grid* grid);

  // Takes one gradient step for each cell on the float factors p (rows x rank) and q (cols x rank)
  // to lower  ½ Σ distance(p[i]·q[j], cell)² + ½ alpha (‖p‖² + ‖q‖²).  `seed` sets the order of the
  // blocks. `squared_error` gets the sum of the squared distances as the steps met them.
  ivmf_status (*sgd_epoch)(const ivmf_grid* grid, ivmf_matrix p, ivmf_matrix q, double step,
                           double alpha, uint64_t seed, int threads, double* squared_error);
} ivmf_api;

// Returns the table, or NULL with an ImportError set. Call it once, holding the GIL.
static inline const ivmf_api* ivmf_import(void) {
  PyObject* core = PyImport_ImportModule("ivmf._core");
  if (!core) return NULL;
  Py_DECREF(core);
  const ivmf_api* api = (const ivmf_api*)PyCapsule_Import(IVMF_API_CAPSULE, 0);
  if (api && api->version != IVMF_API_VERSION) {
    PyErr_Format(PyExc_ImportError,
                 "this extension was built for version %d of ivmf's C interface, and the "
                 "installed ivmf has version %d: rebuild the extension",
                 IVMF_API_VERSION, api->version);
    return NULL;
  }
  return api;
}

#ifdef __cplusplus
}
#endif

#endif  // IVMF_H
