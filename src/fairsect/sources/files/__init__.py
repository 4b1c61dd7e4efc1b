"""Finding files, and reading them as sources of rows through DuckDB.

    paths       expands paths, folders and patterns into `File`s, and copies pipes
    reader      detects each file's format, and reads files alone or in batches
    formats     what a format must provide; Parquet and JSON
    delimited   CSV and its relatives
    text        converts text to UTF-8, and finds the header and the separator
    workbooks   copies a spreadsheet's sheet out as CSV

Only `paths` is imported before a file is read, because DuckDB is slow to import.
"""
