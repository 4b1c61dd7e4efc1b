"""The choice of a meta-metric, and whether the data can settle its rule."""
