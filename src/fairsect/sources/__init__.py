"""From rows, wherever they are, to a table of sums.

`tabulate` takes each source through these steps, as the `layout` says:

    files/, frames, bare_arrays   make a `Source`
    filters/                      keep the rows of `where`
    score_cuts, quantiles         find where a share of the scores lies, if that is asked for
    plan, expressions             say how each column is read
    banding, band_cells           sum by band of a score, if a metric reads those
    grouping, cells               run the one group-by, and take its result as arrays
    scan, summaries/, scale       refuse or note what the source shows by itself
    outcomes                      decide which values are positive
    assemble, summing             add the cells up by subgroup
    renaming                      give the values of `map` and `unknown` their new names
    clusters/                     read the rows again, for the sums over clusters
"""
