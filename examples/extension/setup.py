"""Build a Cython module that calls ivmf's core. There is no library to link."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import setup

import ivmf

# Cython finds ivmf/capi.pxd on sys.path by itself, except in an editable install.
home = str(Path(ivmf.__file__).parents[1])
setup(ext_modules=cythonize("ivmf_example.pyx", include_path=[home]))
