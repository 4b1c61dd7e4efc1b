"""What the reports of several analyses share.

documents     the base classes, which give a report its text, JSON, page, Markdown and frames
findings      questions about a finished `Result`, such as which groups stand out
phrases       a base metric and its groups in the user's own words
sentences     sentences about one result, and plain names for the meta-metrics
provenance    the warnings that open a report, and the sections on its data and method
long_table    the rows and columns that the exports share
suppression   which cells of a table are too small to show
redaction     how an analysis is run again without those cells
withheld      the sentences that say whom a report withholds
"""
