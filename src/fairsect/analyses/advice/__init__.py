"""Advice: `fairsect.advise` recommends what to measure, and drafts a policy for the gate.

- `questions` turns the user's answers into a base metric and a meta-metric.
- `compute` drafts a policy from the user's limits, and tries it on the user's data.
- `results` defines what is returned. `report` has the entry point, and words the advice.
"""
