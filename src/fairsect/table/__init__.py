"""The table of sums, which is all that an audit keeps of the rows.

- `sums` defines `Table`, and how tables are added, rolled up and hashed.
- `statistics` declares the sums that a table holds.
- `design` records the columns and settings behind the sums, and what was read.
- `storage` saves and loads a table, using the schema in `file_fields`.
- `suppression` empties small cells, and finds those that pooled figures would reveal.
"""
