"""The release gate: policies, their rules, and the verdicts."""
