"""A table of sums as a file: versioned JSON, which every later release must go on opening."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fairsect.errors import FairsectError
from fairsect.joint import Joint
from fairsect.saving import StrPath, write_whole
from fairsect.subgroups import Floats, Subgroups
from fairsect.table import MEASURES, MOMENTS, Design, Intake, Meaning, Table, merge
from fairsect.text import quote

FORMAT, VERSION = "fairsect table of sums", 1


def save_table(table: Table, path: StrPath) -> None:
    """Write a table to a file, whole or not at all. It holds sums, and no rows."""
    intake, joint = table.intake, table.joint
    content = {
        "format": FORMAT,
        "version": VERSION,
        "design": asdict(table.design),
        "keys": table.subgroups.keys,
        "classes": table.classes,
        "intake": {
            **vars(intake),
            "meanings": {
                column: {"positive": sorted(each.positive), "negative": sorted(each.negative)}
                for column, each in intake.meanings.items()
            },
        },
        **{
            name: getattr(table, name).ravel().tolist()
            for name in ("heads", "sums", "moments", "left_out")
        },
        "joint": joint
        and {"codes": joint.codes.ravel().tolist(), "weights": joint.weights.tolist()},
    }
    write_whole(path, json.dumps(content, allow_nan=False) + "\n")


def load_table(path: StrPath) -> Table:
    """The table that `save_table` or `fairsect tabulate` wrote."""
    name = f"file {quote(str(path))}"
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        if content["format"] != FORMAT:
            raise ValueError
        if content["version"] > VERSION:
            raise FairsectError(
                f"{name} is a table of version {content['version']}, and this fairsect reads "
                f"up to {VERSION}.",
                "upgrade fairsect.",
            )
        return merge([_table(content)])
    except FairsectError:
        raise
    except OSError as error:
        raise FairsectError(
            f"{name} cannot be opened: {error.strerror}.", "check its path."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FairsectError(
            f"{name} is not a whole table of sums.", "write it again with fairsect tabulate."
        ) from None


def is_table_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return f'"{FORMAT}"'.encode() in file.read(100)
    except OSError:
        return False


def _table(content: dict[str, Any]) -> Table:
    design = Design(**{name: _tuples(value) for name, value in content["design"].items()})
    subgroups = Subgroups(design.attributes, _tuples(content["keys"]))
    classes, count, raw = tuple(content["classes"]), len(subgroups), content["intake"]
    intake = Intake(
        rows=int(raw["rows"]),
        blank_rows=int(raw["blank_rows"]),
        meanings={
            c: Meaning(frozenset(m["positive"]), frozenset(m["negative"]))
            for c, m in raw["meanings"].items()
        },
        spellings={name: Counter(counts) for name, counts in raw["spellings"].items()},
        class_spellings=Counter(raw["class_spellings"]),
        options=_tuples(raw["options"]),
        notes=tuple(raw["notes"]),
    )

    def array(values: list[float], *shape: int, least: float = 0) -> Floats:
        numbers = np.array(values, np.float64).reshape(shape)
        if not (np.isfinite(numbers) & (numbers >= least)).all():
            raise ValueError
        return numbers

    joint = content["joint"]
    return Table(
        design=design,
        subgroups=subgroups,
        classes=classes,
        heads=array(content["heads"], len(MEASURES), count),
        sums=array(content["sums"], len(MEASURES), len(design.models), count, len(classes), 2, 2),
        moments=array(content["moments"], MOMENTS, len(design.means), count, least=-np.inf),
        left_out=array(content["left_out"], count, 2),
        intake=intake,
        joint=joint
        and Joint(
            array(joint["codes"], -1, 2 + len(design.models)).astype(np.intp),
            array(joint["weights"], -1),
        ),
    )


def _tuples(value: Any) -> Any:
    """JSON's lists as the tuples that they were."""
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
