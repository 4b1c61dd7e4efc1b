"""`fairsect.search`: find the groups whose rate differs significantly from everyone else's.

An audit compares the finest subgroups. A search tests every group that is defined by up to `depth`
attributes. `compute` runs the tests and builds the `Search` of `results`. `findings` decides which
groups to lead with, `answer` words that, and `sections` lists the groups. `report` has the public
function and the order of the sections.
"""
