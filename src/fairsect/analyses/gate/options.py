"""Every option, declared once. A class's options follow those of its bases, last base first."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from fairsect.options.declarations import AuditedOptions, MarkdownOptions
from fairsect.options.kinds import Unchecked
from fairsect.options.mechanism import option


class CheckCall(MarkdownOptions, AuditedOptions):
    policy: Unchecked[str | PathLike[str] | Mapping[str, Any]] = option(
        "A TOML file of options and rules. Options given here replace its own.",
        in_python="It may be a dict of the same.",
        kw_only=False,
        metavar="PATH",
    )
