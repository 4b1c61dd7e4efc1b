"""Reading rows, wherever they are stored, into one table of sums.

The rows stay in their engine: pandas, Polars, Arrow, Spark, Ibis, or DuckDB for files. One group-by
reduces them to a few cells, and all the later work is done on those cells.

`inputs.Input` is the entry point of the analyses. It either loads saved tables or calls
`tabulate.read_table`, which runs these steps:

    layout_rules, layout   1. Check the options, and decide which columns are read and how.
    files/, source         2. Open each file, frame or set of arrays as a `Source`.
    where                  3. Keep the rows that pass the conditions of `where`.
    score_cuts             4. Find the cut-offs that are quantiles: `select`, or a median.
    plan                   5. Build the query's keys, sums and validity checks.
    grouping, cells        6. Run the group-by, and decode its result into arrays.
    scan, totals           7. Refuse bad values, rows of totals and pivot tables.
    outcomes               8. Decide which labels and predictions are positive.
    assemble               9. Add the cells up by subgroup, into a `Table`.
    renaming              10. Apply `unknown` and `map` to the table's keys.
    attributes            11. Refuse attributes that look continuous.
    clusters, coded_rows  12. Read the rows again, for the cluster-robust variances.

These modules say how one column's cells are read, in the same way in every engine: `expressions`,
`number_parsing`, `missing_values`, `periods` and `score_bins`. `reopening` opens the sources for a
further pass, `kept_rows` holds rows in memory for metrics that sums cannot give, and `row_arrays`
reads the arrays that training and explanations take.

Which raw values are one level of an attribute is decided in one place, `_core.levels.LevelRules`.
"""
