"""Like-for-like results: the subgroups' rates, adjusted for the control variables.

An audit with controls has a result for each stratum. This analysis pools those into one result for
each model, base metric and class. `compute` builds that result, `results` holds it and decides what
the controls do to a gap, and `answer` has the sentences and the tables.
"""
