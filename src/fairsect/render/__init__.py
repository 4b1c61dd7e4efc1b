"""Results as text, JSON and frames. Nothing here computes a figure."""
