"""Turn a table of sums into results: one for each model, base metric, stratum and class.

Start with `evaluation`, which builds each `Result` (see `results`) from these parts:

- `impact`: each subgroup's rate and, for a selection rate, the 80% rule.
- `findings` and `affected`: the groups to look at first, and the pattern of the disparity.
- `scores`: the meta-metrics' scores, for all the attributes and for each subset of them.
- `calibration`: observed against expected outcomes, for predicted probabilities.
- `conclusion`: whether the result has a gap, after correcting for all of its tests.

`settings` and `direction` resolve the options beforehand. `provenance` and `left_out` describe the
data behind a report, in the fields that `base_report` defines. The statistical methods themselves
are in `fairsect.inference`.
"""
