# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False
"""Memoryviews and exceptions over the C interface. It is for ``cimport``: see capi.pxd."""

from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "ivmf.h":
    const int IVMF_API_VERSION

    ctypedef enum ivmf_status:
        IVMF_OK, IVMF_INVALID_ARGUMENT, IVMF_OUT_OF_MEMORY

    ctypedef struct ivmf_matrix:
        void* data
        int64_t rows, cols, row_stride, col_stride

    ctypedef struct ivmf_intervals:
        ivmf_matrix lo, hi

    ctypedef struct ivmf_cells:
        int64_t size
        const int32_t* rows
        const int32_t* cols
        const double* lo
        const double* hi

    ctypedef struct ivmf_grid

    ctypedef struct ivmf_api:
        const char* last_error() nogil
        ivmf_status product_f64(ivmf_intervals, ivmf_intervals, ivmf_intervals, int) nogil
        ivmf_status product_f32(ivmf_intervals, ivmf_intervals, ivmf_intervals, int) nogil
        ivmf_status assign(const double*, int64_t, int64_t, int64_t*) nogil
        ivmf_status new_grid(ivmf_cells, int64_t, int64_t, uint64_t, int, ivmf_grid**) nogil
        void free_grid(ivmf_grid*) nogil
        ivmf_status sgd_epoch(
            const ivmf_grid*, ivmf_matrix, ivmf_matrix, double, double, uint64_t, int, double*
        ) nogil

    const ivmf_api* ivmf_import() except NULL


ctypedef fused real:
    float
    double


cdef const ivmf_api* api = ivmf_import()
interface_version_1 = IVMF_API_VERSION


cdef int check(ivmf_status status) except -1 nogil:
    if status == IVMF_OK:
        return 0
    with gil:
        errors = {IVMF_INVALID_ARGUMENT: ValueError, IVMF_OUT_OF_MEMORY: MemoryError}
        raise errors.get(status, RuntimeError)(api.last_error().decode())


cdef ivmf_matrix matrix(const real[:, :] x) noexcept nogil:
    return ivmf_matrix(<void*>&x[0, 0], x.shape[0], x.shape[1], x.strides[0], x.strides[1])


cdef ivmf_intervals intervals(const real[:, :] lo, const real[:, :] hi) noexcept nogil:
    return ivmf_intervals(matrix(lo), matrix(hi))


cdef int product_f64(
    const double[:, :] a_lo, const double[:, :] a_hi,
    const double[:, :] b_lo, const double[:, :] b_hi,
    double[:, :] lo, double[:, :] hi, int threads,
) except -1 nogil:
    cdef ivmf_intervals a = intervals[double](a_lo, a_hi), b = intervals[double](b_lo, b_hi)
    return check(api.product_f64(a, b, intervals[double](lo, hi), threads))


cdef int product_f32(
    const float[:, :] a_lo, const float[:, :] a_hi,
    const float[:, :] b_lo, const float[:, :] b_hi,
    float[:, :] lo, float[:, :] hi, int threads,
) except -1 nogil:
    cdef ivmf_intervals a = intervals[float](a_lo, a_hi), b = intervals[float](b_lo, b_hi)
    return check(api.product_f32(a, b, intervals[float](lo, hi), threads))


cdef int assign(const double[:, ::1] costs, int64_t[::1] col_of_row) except -1 nogil:
    if col_of_row.shape[0] != costs.shape[0]:
        raise ValueError("col_of_row needs one entry for each row of costs")
    return check(api.assign(&costs[0, 0], costs.shape[0], costs.shape[1], &col_of_row[0]))


cdef class SgdGrid:
    """The known cells of a sparse interval matrix, arranged for reproducible parallel SGD."""

    def __cinit__(
        self,
        const int32_t[::1] rows not None, const int32_t[::1] cols not None,
        const double[::1] lo not None, const double[::1] hi not None,
        shape, uint64_t seed=0, int threads=1,
    ):
        if not len(rows) == len(cols) == len(lo) == len(hi):
            raise ValueError("rows, cols, lo and hi must be of one length")
        cdef ivmf_cells cells = ivmf_cells(len(rows), &rows[0], &cols[0], &lo[0], &hi[0])
        cdef ivmf_grid* grid = NULL
        cdef int64_t n, m
        n, m = shape
        with nogil:
            check(api.new_grid(cells, n, m, seed, threads, &grid))
        self.handle = grid

    def __dealloc__(self):
        api.free_grid(<ivmf_grid*>self.handle)

    cdef double run_epoch(
        self, float[:, :] p, float[:, :] q, double step, double alpha, uint64_t seed, int threads
    ) except -1 nogil:
        cdef double squared_error = 0
        check(api.sgd_epoch(
            <ivmf_grid*>self.handle, matrix[float](p), matrix[float](q), step, alpha, seed, threads,
            &squared_error,
        ))
        return squared_error
