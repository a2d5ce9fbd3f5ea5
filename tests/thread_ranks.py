"""Threads that stand in for the ranks of a job. They start at once, and never spin."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

from threadpoolctl import threadpool_limits

from ivmf._runtime import communicator


class Threads(communicator.Communicator):
    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self.slots, self.barrier = rank, len(slots), slots, barrier

    def gather(self, value):
        self.slots[self.rank] = value
        self.barrier.wait()
        values = deepcopy(self.slots)
        self.barrier.wait()
        return values


def on_ranks(size, job):
    """Return what ``job(group)`` gives on each of `size` ranks."""
    slots, barrier = [None] * size, threading.Barrier(size, timeout=20)

    def run(rank):
        try:
            with communicator.using(Threads(rank, slots, barrier)) as group:
                return job(group)
        except BaseException:
            barrier.abort()
            raise

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(size) as pool:
        jobs = [pool.submit(run, rank) for rank in range(size)]
    jobs.sort(key=lambda job: isinstance(job.exception(), threading.BrokenBarrierError))
    return [job.result() for job in jobs]
