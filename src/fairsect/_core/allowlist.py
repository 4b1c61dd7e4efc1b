"""Copying a result through an allowlist of fields, so that withholding fails closed.

`dataclasses.replace` copies every field that it is not told about. If it were used to blank the
figures of small subgroups, a field that someone added later would be published without review.
`carry_over` refuses to copy such a field.
"""

from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T")


class UnreviewedFieldError(TypeError):
    """A result has a field of which nobody has decided whether it may be published."""


def carry_over(source: T, allowed: str, /, **changes: Any) -> T:
    """Return a copy of a dataclass in which every field is either allowed or replaced.

    Args:
        source: An object that may hold figures of the people who are withheld.
        allowed: The names of the fields that reveal nothing of those people, with white space
            between them. These fields are copied as they are.
        **changes: The values of all the other fields.

    Raises:
        UnreviewedFieldError: If a field is neither allowed nor among the changes.
    """
    values = {name: getattr(source, name) for name in allowed.split()} | changes
    cls: Any = type(source)
    unreviewed = [field.name for field in fields(cls) if field.name not in values]
    if unreviewed:
        raise UnreviewedFieldError(
            f"{cls.__name__} has fields that withholding does not know: {', '.join(unreviewed)}. "
            "Add each to this call's allowlist if it cannot reveal a withheld person's result, "
            "or else give the call a value for it."
        )
    copy: T = cls(**values)
    return copy
