"""The release gate: `fairsect.check` judges a model against the rules of a policy.

A rule is judged once for each model, metric, stratum and class. Each such *case* passes, fails or
is inconclusive, and the worst case decides the rule and the check.

- `policy` reads a policy, and the options that override it.
- `rules` has a module for each kind of rule. A rule decides its cases as data.
- `compute` runs the audit and the rules, and `results` defines what they return.
- `reasons` words why a case has its verdict, for the JSON and for the reports.
- `findings`, `answer`, `case_answer` and `sections` build the report.
- `suppression` combines everyone's verdicts with the figures that may be shown.
"""
