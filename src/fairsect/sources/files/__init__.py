"""Finding files, and reading them as sources of rows through DuckDB.

    paths       expands paths, folders and patterns into `File`s, and copies pipes
    reader      opens a private DuckDB connection, and detects each file's format
    formats     what a format must provide; Parquet and JSON
    delimited   CSV and its relatives
    text        converts text to UTF-8, and finds the header and the separator
    workbooks   copies a spreadsheet's sheet out as CSV
    batches     reads many small files in one query

Only `paths` is imported before a file is read, because DuckDB is slow to import.
"""
