"""`fairsect.search`: find the groups whose rate differs significantly from everyone else's.

An audit compares the finest subgroups. A search tests every group that is defined by up to `depth`
attributes. `compute` runs the tests. `results` holds the groups found, and decides which to lead
with. `answer` words that and lists the groups, and `charts` draws them. `report` has the public
function and the order of the sections.
"""
