"""The command line: parsing and exit codes."""

from fairsect.cli.app import main

__all__ = ["main"]
