"""Files, frames and arrays → the table of sums."""
