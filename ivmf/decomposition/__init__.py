"""Factorizations of matrices whose cells are ranges, with both ends read as data."""
