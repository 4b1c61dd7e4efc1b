"""How options are declared, and how a caller's arguments become validated options.

A group of options is a subclass of `Options`. Each field is annotated with its kind, and is
assigned the result of `option`:

    class SearchOptions(Options):
        depth: Whole[int] = option("The most attributes in a group.", default=3, least=1)

    SearchOptions.read({"depth": 2}).depth  # 2

Groups are combined by inheritance. The signatures of the Python functions, the flags of the command
line and the keys of a policy are all generated from `Options.declared`. An analysis also
describes its command with a `Command`, and so needs no import of the command line.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Self, dataclass_transform

from fairsect.options.kinds import InTable, Option

# Options by name, exactly as a caller or a policy wrote them, without defaults or validation.
Given = Mapping[str, Any]


def option(
    help: str,
    *,
    default: Any = MISSING,
    alias: str = "",
    kw_only: bool = True,
    metavar: str | None = None,
    group: str | None = None,
    in_python: str = "",
    on_command_line: str = "",
    in_table: InTable = "no",
    least: int = 0,
) -> Any:
    """Return the dataclass field that declares an option.

    Args:
        help: The text for `--help` and for docstrings. Write other options' names in backticks.
        default: The default, in a form that a caller could pass. Omit it for a required option.
        alias: The name that callers use, if it differs from the field's name.
        kw_only: Whether Python callers must pass the option by name.
        metavar: The placeholder for the value in `--help`, if it differs from the kind's.
        group: The heading under which `--help` lists the option.
        in_python: Extra help for docstrings only. It replaces the usual "May be a list."
        on_command_line: Extra help for `--help` only.
        in_table: Whether a table of sums records the option, and whether tables must agree on it.
        least: The smallest value allowed, for an option of the kind `Whole`.
    """
    declaration = Option(
        help, default, alias, kw_only, metavar, group, in_python, on_command_line, in_table, least
    )
    return field(default=default, metadata={Option: declaration})


def same_as(options: "type[Options]", name: str) -> Any:
    """Return a field that reuses one option of another group, without inheriting that group."""
    declaration = options.declared[name]
    return field(default=declaration.default, metadata={Option: declaration})


@dataclass_transform(kw_only_default=True, field_specifiers=(option,))
class Options:
    """The base class of a group of options. Every subclass becomes a frozen dataclass.

    Create instances with `read`, which validates the values. To a type checker, the constructor
    takes the options in the forms that callers pass, and public functions borrow that signature.
    """

    # The group's options, keyed by the names that callers use.
    declared: ClassVar[Mapping[str, Option]]

    def __init_subclass__(cls) -> None:
        as_dataclass: Any = dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        declared = {}
        for attribute in fields(as_dataclass):
            if declaration := attribute.metadata.get(Option):
                name = declaration.name or attribute.name
                declared[name] = replace(
                    declaration, name=name, attribute=attribute.name, annotation=attribute.type
                )
        cls.declared = declared

    @classmethod
    def read(cls, given: Given) -> Self:
        """Validate this group's options in `given`, fill in defaults, and ignore other names."""
        from fairsect.options.validation import validated  # It loads NumPy, which `--help` avoids.

        values = {
            declaration.attribute: validated(declaration, given.get(name, declaration.default))
            for name, declaration in cls.declared.items()
        }
        return cls(**values)

    @classmethod
    def among(cls, given: Given) -> dict[str, Any]:
        """Return the items of `given` that belong to this group, without validating them."""
        return {name: value for name, value in given.items() if name in cls.declared}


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
