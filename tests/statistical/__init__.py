"""The test of conclusions: plant a truth, run a public command, and judge what the user is told.

    populations → a sample → commands → an answer → claims, contradictions → promises
         └──────→ truth, and a plain regression ───────┘

`scenarios.py` lists what is run. The subpackage `coverage` is a separate suite, which simulates
single intervals and tests. docs/benchmarks.md has the methods and the results of both.
"""
