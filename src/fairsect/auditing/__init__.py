"""The audit, and its frozen results."""
