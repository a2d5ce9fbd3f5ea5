# cython: language_level=3, boundscheck=False
"""Loops around ivmf's product, assignment and SGD epoch that run without the GIL."""

import numpy as np

from cython cimport floating
from libc.stdint cimport int64_t

from ivmf cimport capi


def powers(const floating[:, :] lo, const floating[:, :] hi, int count, int threads=1):
    """Return the ends of enclosures of A⁰, A¹, ... for every square A between `lo` and `hi`."""
    identities = np.tile(np.eye(len(lo), dtype=np.asarray(lo).dtype), (2, count, 1, 1))
    cdef floating[:, :, :] low = identities[0], high = identities[1]
    cdef int k
    with nogil:
        for k in range(1, count):
            if floating is double:
                capi.product_f64(low[k - 1], high[k - 1], lo, hi, low[k], high[k], threads)
            else:
                capi.product_f32(low[k - 1], high[k - 1], lo, hi, low[k], high[k], threads)
    return identities[0], identities[1]


def assign_each(const double[:, :, ::1] costs):
    """Return the best column for each row, in each of a stack of assignment problems."""
    cdef int64_t[:, ::1] partners = np.empty((costs.shape[0], costs.shape[1]), np.int64)
    cdef Py_ssize_t k
    with nogil:
        for k in range(costs.shape[0]):
            capi.assign(costs[k], partners[k])
    return np.asarray(partners)


def train(
    rows, cols, lo, hi, float[:, :] p, float[:, :] q,
    int epochs, double step=0.05, double alpha=0, int threads=1,
):
    """Fit ``p @ q.T`` to the cells in place, and return each epoch's squared error."""
    cdef capi.SgdGrid grid = capi.SgdGrid(rows, cols, lo, hi, (len(p), len(q)), threads=threads)
    cdef double[::1] errors = np.empty(epochs)
    cdef int epoch
    with nogil:
        for epoch in range(epochs):
            errors[epoch] = grid.run_epoch(p, q, step, alpha, epoch, threads)
    return np.asarray(errors)
