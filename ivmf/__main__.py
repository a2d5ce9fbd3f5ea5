"""``python -m ivmf``, which is the same as ``ivmf``."""

import sys

from ivmf.cli import program

if __name__ == "__main__":
    sys.exit(program())
