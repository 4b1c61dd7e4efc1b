"""The audit: each subgroup's rate, the fairness scores, and who is worse off.

options, compute, results   the options, the computation, and the `Audit` that it returns
findings                    what the report concludes, and what it shows first
answer, four_fifths         those conclusions in words
*_sections, charts          the cards, tables and charts
outline                     the order of the sections
exports, suppression        the frames, and the withholding of small subgroups
report                      `fairsect.audit` and `Report`
"""
