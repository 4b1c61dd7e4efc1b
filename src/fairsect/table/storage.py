"""Saving and loading a table of sums as versioned JSON.

Every later release must be able to open a saved table. To change the format, raise `VERSION`, add a
function to `_MIGRATIONS`, and add a file of the new version to tests/stored/. The schema is in
`file_fields`, which is imported only when it is needed, because pydantic is slow to import.
"""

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
from fairsect.table.design import axis_lengths
from fairsect.table.statistics import (
    CLUSTER_PEOPLE,
    CONFUSION,
    INCOMPLETE,
    MEAN_MOMENTS,
    OFFSET,
    STATISTICS,
    TOTALS,
    Bands,
    Joint,
)
from fairsect.table.sums import Table, merge

if TYPE_CHECKING:
    from fairsect.table.file_fields import StoredTable

FORMAT: Final = "fairsect table of sums"
VERSION = 2

# The statistics that every file must have.
_REQUIRED = (TOTALS, CONFUSION, MEAN_MOMENTS, INCOMPLETE)


def save_table(table: Table, path: StrPath) -> None:
    """Write a table to a file, which holds only sums and no rows. The write is atomic.

    Args:
        table: A table from `tabulate`.
        path: The JSON file to write. Every later release of fairsect can open it.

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
    # `default` writes sets as sorted lists, so that a table always gives the same bytes.
    write_atomically(path, json.dumps(_to_stored(table).model_dump(), default=sorted) + "\n")


def load_table(path: StrPath) -> Table:
    """Read a table that `save_table` or `fairsect tabulate` wrote, in this release or an older one.

    Args:
        path: The file.

    Returns:
        The table, equal to the one that was saved.

    Raises:
        FairsectError: If the file cannot be opened, is damaged, or is from a later release.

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
        return merge([_from_stored(StoredTable.model_validate(content))])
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
    """Return whether a file starts as a saved table does, without parsing the file."""
    try:
        with path.open("rb") as file:
            return f'"{FORMAT}"'.encode() in file.read(100)
    except OSError:
        return False


def _to_stored(table: Table) -> "StoredTable":
    """Return the table in the file's schema, with its arrays flattened."""
    from fairsect.table.file_fields import StoredBands, StoredJoint, StoredTable

    joint = None
    if table.joint is not None:
        joint = StoredJoint(
            codes=table.joint.codes.ravel().tolist(), weights=table.joint.weights.tolist()
        )
    bands = {
        score: StoredBands(
            subgroups=cells.subgroups.tolist(),
            edges=cells.edges.tolist(),
            labels=cells.labels.tolist(),
            sums=cells.sums.ravel().tolist(),
        )
        for score, cells in table.bands.items()
    }
    return StoredTable(
        format=FORMAT,
        version=VERSION,
        design=table.design,
        keys=table.subgroups.keys,
        classes=table.classes,
        intake=table.intake,
        statistics={
            statistic.name: sums.ravel().tolist() for statistic, sums in table.statistics.items()
        },
        joint=joint,
        bands=bands,
    )


def _from_stored(stored: "StoredTable") -> Table:
    """Return the table in a file. Damaged content raises a `KeyError` or a `ValueError`."""
    design = stored.design
    subgroups = Subgroups(design.attributes, stored.keys)
    lengths = axis_lengths(design, subgroups, stored.classes)

    required = [statistic.name for statistic in _REQUIRED]
    if design.cluster:
        required.append(CLUSTER_PEOPLE.name)
    statistics = {}
    for name in dict.fromkeys([*required, *stored.statistics]):
        statistic = STATISTICS[name]
        sums = np.reshape(stored.statistics[name], statistic.shape(lengths))
        if not statistic.signed and (sums < 0).any():
            raise ValueError(f"{name} has a negative sum")
        statistics[statistic] = sums

    joint = None
    if stored.joint is not None:
        codes = np.array(stored.joint.codes, np.intp).reshape(-1, 2 + len(design.models))
        joint = Joint(codes, np.array(stored.joint.weights))

    bands = {}
    for score in dict.fromkeys([*design.banded, *stored.bands]):
        cells = stored.bands[score]
        bands[score] = Bands(
            np.array(cells.subgroups, np.intp),
            np.array(cells.edges),
            np.array(cells.labels, np.intp),
            np.reshape(cells.sums, (OFFSET + 1, len(cells.edges))),
        )

    # JSON turned the options' tuples into lists.
    options = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in stored.intake.options.items()
    }
    intake = replace(stored.intake, options=options)
    return Table(design, subgroups, stored.classes, statistics, intake, joint, bands=bands)


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Convert a file's content from version 1 to version 2.

    Version 1 has its four arrays at the top level, under other names. It counts the incomplete rows
    but has no sums for them (see `Table.unsummed`), and does not say if the labels are binary.
    """
    old_names = {
        "totals": "heads",
        "confusion": "sums",
        "moments": "moments",
        "incomplete": "left_out",
    }
    statistics = {name: content.pop(old_name) for name, old_name in old_names.items()}
    return content | {
        "statistics": statistics,
        "intake": content["intake"] | {"graded_labels": True},
    }


# For each old version, the function that converts a file's content to the next version.
_MIGRATIONS = {1: _from_version_1}
