"""Builders of interval matrices, for experiments and from users' own data."""

from ivmf.datasets.completion import make_clipped, ranges_from_ratings
from ivmf.datasets.groups import ranges_by_group
from ivmf.datasets.images import ranges_from_images
from ivmf.datasets.intensities import make_intensities
from ivmf.datasets.laboratory import make_laboratory
from ivmf.datasets.synthetic import make_anonymized, make_uniform

__all__ = [
    "make_anonymized",
    "make_clipped",
    "make_intensities",
    "make_laboratory",
    "make_uniform",
    "ranges_by_group",
    "ranges_from_images",
    "ranges_from_ratings",
]
