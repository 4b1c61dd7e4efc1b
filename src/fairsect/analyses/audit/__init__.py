"""The audit: each subgroup's rate, the scores, and who is worse off."""
