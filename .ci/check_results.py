"""Check what installs.sh had the command line write, and that the installed copy is whole."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import ivmf

results, package = Path(sys.argv[1]), Path(ivmf.__file__).parent
assert package.is_relative_to(sys.prefix), package
for name in ("py.typed", "_core.pyi", "capi.pxd", "include/ivmf.h"):
    assert (package / name).is_file(), name

assert len(pd.read_csv(results / "ranges/U.csv")) == len(pd.read_csv("examples/wine.csv"))

# censored.csv is a multiplication table with gaps, and with ">=60" for its largest entries.
completed = pd.read_csv(results / "censored/completed.csv", index_col=0)
np.testing.assert_allclose(completed, np.outer(range(1, 10), range(1, 10)), rtol=0.1, atol=1)
