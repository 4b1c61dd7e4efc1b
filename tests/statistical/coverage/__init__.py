"""The coverage suite: Monte Carlo estimates of interval coverage and of tests' error rates.

A *scenario* is a known truth and a way to draw samples from that truth. A *part* is a set of
scenarios with a report. Every module but `runner` and `promises` holds one or more parts, and
`__main__` lists them. docs/benchmarks.md has the results.

Most scenarios seed their samples from their `repr`. Renaming a scenario's class, field or value
therefore changes its samples, and the published figures with them.
"""
