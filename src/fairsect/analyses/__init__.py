"""One folder for each analysis: what it computes, its results, answer, tables and charts."""
