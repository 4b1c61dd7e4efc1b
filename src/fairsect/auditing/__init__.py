"""Turn a table of sums into results: one for each model, base metric, stratum and class.

Start with `evaluation`, which builds each `Result` (see `results`) from these parts, and then
decides whether the result has a gap:

- `impact`: each subgroup's rate and, for a selection rate, the 80% rule.
- `findings`: the groups to look at first, the people affected, and the pattern of the disparity.
- `scores`: the meta-metrics' scores, for all the attributes and for each subset of them.
- `calibration`: observed against expected outcomes, for predicted probabilities.

`settings` and `direction` resolve the options beforehand. `provenance` describes the data behind a
report, in the fields that `base_report` defines. `distributions` gives ε over several tables. The
statistical methods themselves are in `fairsect.inference`.
"""
