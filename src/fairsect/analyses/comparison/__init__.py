"""The comparison of several models on the same people."""
