"""The release gate: `fairsect.check` judges a model against the rules of a policy.

A rule is judged once for each model, metric, stratum and class. Each such *case* passes, fails or
is inconclusive, and the worst case decides the rule and the check.

- `policy` reads a policy, and the options that override it.
- `rules` has a module for each kind of rule. A rule decides its cases as data.
- `compute` runs the audit and the rules, and `results` defines what they return.
- `reasons` words why a case has its verdict, for the JSON and for the reports.
- `answer` words and lays out the report, and `case_answer` its points about one case.
- `report` has the entry point, the long table, and the withholding of small subgroups.
"""
