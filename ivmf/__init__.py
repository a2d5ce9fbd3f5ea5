"""Low-rank structure in matrices whose cells are ranges.

The names, which __init__.pyi lists, load on first use, so a script that needs only the data types,
``linalg`` or ``isvd`` imports only NumPy and SciPy.
"""

from importlib.util import find_spec

__version__ = "0.3.0"

if find_spec("ivmf._core") is None:
    raise ImportError(
        f"the copy of ivmf in {__path__[0]} has no compiled core. If that is a checkout, build it "
        "there with `pip install -e .`, or start Python in another folder to use an installed copy"
    )

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# A star import must load neither matplotlib nor MPI.
__all__ = [name for name in __all__ if name not in ("mpi", "plot")]
