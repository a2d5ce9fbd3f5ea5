# The tests of enclosure and of forks, on a core that Clang built against LLVM's OpenMP runtime.
python=$PWD/.venv/bin/python
git clone -q . "$SCRATCH/source"
CC=clang CXX=clang++ \
  "$python" -m pip install --no-deps --no-build-isolation --target "$SCRATCH/site" "$SCRATCH/source"
leave_checkout

export PYTHONPATH=$SCRATCH/site
core=$("$python" -c "from ivmf import _core; print(_core.__file__)")
ldd "$core" | grep libomp >/dev/null || { echo "$core does not use LLVM's OpenMP"; exit 1; }

"$python" -m pytest -q tests/interval/test_{product,elementwise}.py tests/linalg/test_{systems,bounds}.py
"$python" -m pytest -q tests/runtime/test_processes.py -k "fork or rounds"
