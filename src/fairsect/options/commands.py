"""How an analysis describes its command, without importing the command line or NumPy."""

from dataclasses import dataclass

from fairsect.options.mechanism import Options


@dataclass(frozen=True, kw_only=True)
class Command:
    """A command that reads files, runs one public function on them, and prints its report.

    An analysis defines one as `COMMAND` in its options.py, and `fairsect.cli.app` lists it.

    Attributes:
        name: What the user types after `fairsect`.
        function: The name of the function in the `fairsect` package.
        options: That function's options. Each but `data` becomes a flag.
        help: What the command does, for `--help`.
        files_help: What its files are, for `--help`.
        exits_with_verdict: Whether the report's `verdict` sets the exit status.
    """

    name: str
    function: str
    options: type[Options]
    help: str
    files_help: str = "As for audit."
    exits_with_verdict: bool = False
