"""Reading rows, wherever they are stored, into one table of sums.

The rows stay in their engine: pandas, Polars, Arrow, Spark, Ibis, or DuckDB for files. One Narwhals
group-by reduces them to a few cells, and all the later work is done on those cells. Numbers are
parsed and checked inside the query. Attributes, labels and predictions are grouped as they are, and
Python decides on the cells what their values mean (see `_core.levels.LevelRules`).

`inputs.Input` is the entry point of the analyses. It either loads saved tables or calls
`tabulate.read_table`, which runs these steps:

    layout           1. Check the options, and decide which columns are read and how.
    files/, source   2. Open each file, frame or set of arrays as a `Source`.
    where            3. Keep the rows that pass the conditions of `where`.
    score_cuts       4. Find the cut-offs that are quantiles: `select`, or a median.
    plan             5. Build the query's keys, sums and validity checks.
    grouping         6. Run the group-by, and decode its result into arrays.
    scan, totals     7. Refuse bad values, rows of totals and pivot tables.
    outcomes         8. Decide which labels and predictions are positive.
    assemble         9. Add the cells up by subgroup, into a `Table`.
    renaming        10. Apply `unknown` and `map` to the table's keys.
    clusters        11. Read the rows again, for the cluster-robust variances.

`expressions` says how one column's cells are read, in the same way in every engine. `reopening`
opens the sources for a further pass, and `row_arrays` reads the arrays that training and
explanations take.
"""
