"""Advice: `fairsect.advise` recommends what to measure, and drafts a policy for the gate.

- `questions` turns the user's answers into a base metric and a meta-metric.
- `drafting` adds the user's limits, to make the rules of a policy.
- `feasibility` simulates whether subgroups of the user's sizes can settle a rule.
- `compute` tries the drafted policy on the user's data.
- `results` defines what is returned, and `answer` words it.
"""
