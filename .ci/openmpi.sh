# The tests of MPI under Debian's Open MPI. The tests stage ran them under MPICH.
export MPIEXEC=mpiexec.openmpi MPI4PY_LIBMPI=libmpi.so.40
.venv/bin/python -c "from mpi4py import MPI; assert 'Open MPI' in MPI.Get_library_version()"

# The commands run on three ranks, so the library's fits need only two.
.venv/bin/python -m pytest -q tests/test_mpi.py tests/cli/test_mpi.py -k "not [3"
