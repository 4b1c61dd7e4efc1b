"""Like-for-like results: rates adjusted for the control variables."""
