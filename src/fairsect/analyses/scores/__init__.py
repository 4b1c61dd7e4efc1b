"""The audit of a score itself: its calibration, and its gaps at every cut-off."""
