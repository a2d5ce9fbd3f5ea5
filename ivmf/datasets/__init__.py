"""Builders of interval matrices, for experiments and from users' own data."""

from ivmf.datasets.groups import ranges_by_group
from ivmf.datasets.synthetic import make_anonymized, make_uniform

__all__ = ["make_anonymized", "make_uniform", "ranges_by_group"]
