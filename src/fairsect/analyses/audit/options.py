"""Every option, declared once. A class's options follow those of its bases, last base first."""

from fairsect.options.declarations import AuditedOptions, CutoffOptions


class AuditCall(CutoffOptions, AuditedOptions):
    pass
