"""The options of `fairsect.audit`, and its command."""

from fairsect.options.declarations import AuditedOptions, CutoffOptions
from fairsect.options.mechanism import Command


class AuditCall(CutoffOptions, AuditedOptions):
    """An audit's options. They are all shared with other analyses, and are declared there."""


COMMAND = Command(
    name="audit",
    function="audit",
    options=AuditCall,
    help="Show each subgroup's rate, and the fairness score under each meta-metric.",
    files_help="Files, folders or saved tables, audited together. - is standard input.",
)
