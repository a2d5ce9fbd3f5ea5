# ivmf's core for other Cython modules: `from ivmf cimport capi`. See docs/extensions.md.
# Everything but the constructor of SgdGrid runs without the GIL, and raises on a bad argument.

from libc.stdint cimport int64_t, uint64_t

# Cython looks this name up whenever a module that cimports this file is imported, so a module that
# was built for another version fails with an ImportError. The number is IVMF_API_VERSION.
cdef int interface_version_1

# [lo, hi] = the hull of [a_lo, a_hi] @ [b_lo, b_hi], rounded outward.
cdef int product_f64(
    const double[:, :] a_lo, const double[:, :] a_hi,
    const double[:, :] b_lo, const double[:, :] b_hi,
    double[:, :] lo, double[:, :] hi, int threads,
) except -1 nogil
cdef int product_f32(
    const float[:, :] a_lo, const float[:, :] a_hi,
    const float[:, :] b_lo, const float[:, :] b_hi,
    float[:, :] lo, float[:, :] hi, int threads,
) except -1 nogil

# Gives each row its own column at the least total cost. There are no more rows than columns.
cdef int assign(const double[:, ::1] costs, int64_t[::1] col_of_row) except -1 nogil

# SgdGrid(rows, cols, lo, hi, shape, seed=0, threads=1) copies the known cells of a matrix.
cdef class SgdGrid:
    cdef void* handle

    # Updates the factors once for each cell. Returns the sum of squared distances to the cells.
    cdef double run_epoch(
        self, float[:, :] p, float[:, :] q, double step, double alpha, uint64_t seed, int threads
    ) except -1 nogil
