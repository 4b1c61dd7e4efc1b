"""The command line, which calls the public functions and prints their reports.

`app` has the commands, their flags and the exit statuses. `output` writes to the terminal,
`interview` asks the questions of `advise`, and `demo` has the examples. Nothing that `app` imports
when it is loaded may import NumPy, or `--help` would be slow.
"""

from fairsect.cli.app import main

__all__ = ["main"]
