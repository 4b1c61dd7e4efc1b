"""The audit: each subgroup's rate, the fairness scores, and who is worse off.

options, compute            the options, and the computation
results                     the `Audit`, what it concludes, and what its report shows first
answer, four_fifths         those conclusions in words
sections, score_sections    the tables of subgroups, and the panel of scores
charts                      the charts beside those tables
outline                     the order of the sections, and the cards that hold the answers
by_group                    the frame of raw values, in the layout of fairlearn's `MetricFrame`
report                      `fairsect.audit` and `Report`, with its frames and its withholding
"""
