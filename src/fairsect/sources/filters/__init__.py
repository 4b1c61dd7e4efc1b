"""Choosing rows with `where`, and keeping the values of `unknown` out of bands."""
