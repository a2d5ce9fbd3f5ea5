# Builds and tests with every lower bound in pyproject.toml taken exactly.
python3 -m venv "$SCRATCH/venv"
PATH=$SCRATCH/venv/bin:$PATH
python .ci/requirements.py build run excel mpi | sed 's/>=/==/' >"$SCRATCH/lowest.txt"
pip install -r "$SCRATCH/lowest.txt" mpich "pyparsing<3.3" # Later ones warn about old matplotlib.
git clone -q . "$SCRATCH/source"
pip install --no-build-isolation -c "$SCRATCH/lowest.txt" "$SCRATCH/source[test]"
leave_checkout
touch benchmarks/__init__.py # Or the "benchmarks" that old pyarrow installs would shadow ours.

# Old releases call what their own newer dependencies have since deprecated.
pytest -q -n auto -W ignore::DeprecationWarning tests
