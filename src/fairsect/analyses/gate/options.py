"""The options of `fairsect.check`, and its command."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from fairsect.options.declarations import AuditedOptions, MarkdownOptions
from fairsect.options.kinds import Unchecked
from fairsect.options.mechanism import Command, option


class CheckCall(MarkdownOptions, AuditedOptions):
    policy: Unchecked[str | PathLike[str] | Mapping[str, Any]] = option(
        "A TOML file of options and rules. Options given here replace its own.",
        in_python="It may be a dict of the same.",
        kw_only=False,
        metavar="PATH",
    )


COMMAND = Command(
    name="check",
    function="check",
    options=CheckCall,
    help="Hold a model to a policy. Exit with 0 for pass, 1 for fail, 3 for inconclusive.",
    exits_with_verdict=True,
)
