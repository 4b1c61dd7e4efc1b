"""Where a model's gaps come from: each subgroup's gap in score, split by feature."""
