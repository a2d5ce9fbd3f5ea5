"""Estimating the one true value inside each cell, and the values of missing cells."""
