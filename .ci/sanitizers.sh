# The tests that drive the C++ directly, under AddressSanitizer and UBSan.
python=$PWD/.venv/bin/python
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1"
git clone -q . "$SCRATCH/source"
CC=gcc CXX=g++ CFLAGS=$flags CXXFLAGS=$flags LDFLAGS=$flags IVMF_CXXFLAGS=-Og \
  "$python" -m pip install --no-deps --no-build-isolation --target "$SCRATCH/site" "$SCRATCH/source"
leave_checkout

# Python itself is not instrumented, so the runtime must be loaded first, with the C++ library whose
# exceptions it intercepts. The interpreter does not free all its memory at exit.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"
export PYTHONPATH=$SCRATCH/site ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1
export LD_PRELOAD
core=$("$python" -c "from ivmf import _core; print(_core.__file__)")
nm -D "$core" | grep -c __asan_report >/dev/null || { echo "$core is not instrumented"; exit 1; }

# A sanitizer ends the process, so its report must not go into pytest's capture.
"$python" -m pytest -q --capture=sys tests/interval/test_{product,elementwise}.py \
  tests/linalg/test_assignment.py tests/completion/test_kernels.py tests/io/test_read_table.py tests/test_extensions.py
