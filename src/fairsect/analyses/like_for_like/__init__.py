"""Like-for-like results: the subgroups' rates, adjusted for the control variables.

An audit with controls has a result for each stratum. This analysis pools those into one result for
each model and base metric. `compute` builds that result, and `findings` works out what the controls
do to a gap. `answer` words those findings for the audit's answer, and `sections` has the tables.
"""
