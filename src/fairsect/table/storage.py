"""A table of sums as a file: versioned JSON, which every later release must go on opening."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fairsect._core.errors import FairsectError
from fairsect._core.saving import StrPath, write_atomically
from fairsect._core.subgroups import Subgroups
from fairsect._core.text import quote
from fairsect.table.bands import OFFSET, Bands
from fairsect.table.design import axis_lengths
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    CONFUSION,
    INCOMPLETE,
    MEAN_MOMENTS,
    STATISTICS,
    TOTALS,
    Joint,
)
from fairsect.table.sums import Table, merge

if TYPE_CHECKING:
    from fairsect.table.file_fields import StoredTable

FORMAT: Final = "fairsect table of sums"
VERSION = 2


_IN_EVERY_TABLE = [each.name for each in (TOTALS, CONFUSION, MEAN_MOMENTS, INCOMPLETE)]


def save_table(table: Table, path: StrPath) -> None:
    """Write a table to a file, whole or not at all. It holds sums, and no rows.

    Args:
        table: A table from `tabulate`.
        path: Where to write it, as JSON. Every later release opens it.

    Raises:
        FairsectError: If the file cannot be written.

    Examples:
        >>> import fairsect, pathlib, tempfile
        >>> table = fairsect.tabulate({"g": ["a", "b"], "p": [1, 0]}, sensitive="g", prediction="p")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fairsect.save_table(table, pathlib.Path(folder, "monday.json"))
        ...     fairsect.load_table(pathlib.Path(folder, "monday.json")) == table
        True
    """
    from fairsect.table.file_fields import StoredBands, StoredJoint, StoredTable

    joint = table.joint
    stored = StoredTable(
        format=FORMAT,
        version=VERSION,
        design=table.design,
        keys=table.subgroups.keys,
        classes=table.classes,
        intake=table.intake,
        statistics={each.name: sums.ravel().tolist() for each, sums in table.statistics.items()},
        joint=None
        if joint is None
        else StoredJoint(codes=joint.codes.ravel().tolist(), weights=joint.weights.tolist()),
        bands={
            score: StoredBands(
                **{n: getattr(own, n).ravel().tolist() for n in StoredBands.model_fields}
            )
            for score, own in table.bands.items()
        },
    )
    # Sets are sorted, so that one table always gives the same file.
    write_atomically(path, json.dumps(stored.model_dump(), default=sorted) + "\n")


def load_table(path: StrPath) -> Table:
    """Read a table that `save_table` or `fairsect tabulate` wrote, in this release or an older one.

    Args:
        path: The file.

    Returns:
        The table, equal to the one that was saved.

    Raises:
        FairsectError: If the file cannot be opened, is no whole table, or is of a later release.

    Examples:
        >>> import fairsect
        >>> try:
        ...     fairsect.load_table("monday.json")
        ... except fairsect.FairsectError as error:
        ...     print(error.problem)
        file 'monday.json' cannot be opened: No such file or directory.
    """
    from fairsect.table.file_fields import StoredTable

    name = f"file {quote(os.fspath(path))}"
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        if content["version"] > VERSION and content["format"] == FORMAT:
            raise FairsectError(
                f"{name} is a table of version {content['version']}, and this fairsect reads "
                f"up to {VERSION}.",
                "upgrade fairsect.",
            )
        for version in range(content["version"], VERSION):
            content = _MIGRATIONS[version](content)
        return merge([_table(StoredTable.model_validate(content))])
    except FairsectError:
        raise
    except OSError as error:
        raise FairsectError(
            f"{name} cannot be opened: {error.strerror}.", "check its path."
        ) from None
    except (ValueError, LookupError, TypeError):
        raise FairsectError(
            f"{name} is not a whole table of sums: it was cut short or changed.",
            "write it again with fairsect tabulate.",
        ) from None


def is_table_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return f'"{FORMAT}"'.encode() in file.read(100)
    except OSError:
        return False


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """It only counted the incomplete rows, which `Table.unsummed` accounts for."""
    names = {"totals": "heads", "confusion": "sums", "moments": "moments", "incomplete": "left_out"}
    statistics = {new: content.pop(old) for new, old in names.items()}
    return content | {
        "statistics": statistics,
        "intake": content["intake"] | {"graded_labels": True},
    }


# Each takes a file's content from the version that is its key to the next.
_MIGRATIONS = {1: _from_version_1}


def _table(stored: "StoredTable") -> Table:
    subgroups = Subgroups(stored.design.attributes, stored.keys)
    lengths = axis_lengths(stored.design, subgroups, stored.classes)
    statistics = {}
    clustered = [CLUSTER_PEOPLE.name] if stored.design.cluster else []
    for name in dict.fromkeys([*_IN_EVERY_TABLE, *clustered, *stored.statistics]):
        statistic = STATISTICS[name]
        statistics[statistic] = np.reshape(stored.statistics[name], statistic.shape(lengths))
        if not statistic.signed and (statistics[statistic] < 0).any():
            raise ValueError
    joint = (
        None
        if stored.joint is None
        else Joint(
            np.array(stored.joint.codes, np.intp).reshape(-1, 2 + len(stored.design.models)),
            np.array(stored.joint.weights),
        )
    )
    options = {
        name: tuple(v) if isinstance(v, list) else v for name, v in stored.intake.options.items()
    }
    intake = replace(stored.intake, options=options)
    bands = {
        score: Bands(
            np.array(own.subgroups, np.intp),
            np.array(own.edges),
            np.array(own.labels, np.intp),
            np.reshape(own.sums, (OFFSET + 1, len(own.edges))),
        )
        for score in dict.fromkeys([*stored.design.banded, *stored.bands])
        for own in [stored.bands[score]]
    }
    return Table(stored.design, subgroups, stored.classes, statistics, intake, joint, bands=bands)
