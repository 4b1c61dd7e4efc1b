"""The command line, which calls the public functions and prints their reports.

`app` has the commands and the exit statuses, `flags` turns declared options into flags, `output`
writes to the terminal, `interview` asks the questions of `advise`, and `demo` has the examples.
Nothing here may import NumPy when it is loaded, or `--help` would be slow.
"""

from fairsect.cli.app import main

__all__ = ["main"]
