# The README's test command, with all that an optional test could miss: here none may skip.
command='python3 -m venv .venv && .venv/bin/pip install -e ".[test]" && .venv/bin/pytest'
grep -qF "$command" README.md || { echo "README.md no longer gives: $command"; exit 1; }

command -v valgrind || { apt-get update -qq && apt-get install -y -qq valgrind; } || exit
python3 -m venv .venv
.venv/bin/pip install mpich $(python3 .ci/requirements.py mpi)

bash -c "$command" | tee "$SCRATCH/log"
if grep ^SKIPPED "$SCRATCH/log"; then
  echo "No test may skip in CI."
  exit 1
fi
