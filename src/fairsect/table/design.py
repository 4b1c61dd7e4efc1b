"""What a table's sums are of, and how large it may be."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass

from fairsect._core.dates import Cut, cut_into_periods, looks_like_date
from fairsect._core.errors import FairsectError
from fairsect._core.option_names import option_name
from fairsect._core.subgroups import Key
from fairsect._core.text import (
    quote,
)
from fairsect.table.joint import model_pairs
from fairsect.table.statistics import (
    Axis,
)

MAX_SUBGROUPS = 100_000
MAX_CLASSES = 1_000
# Subgroups × models × classes.
MAX_CONFUSION_MATRICES = 5_000_000

# The classes of a binary problem, and of a table that holds nobody.
ONE_CLASS = ("",)


@dataclass(frozen=True)
class Design:
    """What the sums are of. Only tables of one design can be added."""

    sensitive: tuple[str, ...]
    control: tuple[str, ...]
    models: tuple[str, ...]
    soft_models: tuple[str, ...]
    bins: Mapping[str, Cut]
    labelled: bool
    labels_alone: bool
    multiclass: bool
    weighted: bool
    keep_case: bool
    # Each model and base metric whose mean is kept.
    means: tuple[tuple[str, str], ...] = ()
    keeps_rows: bool = False
    # The column of the clusters, and the attributes that the rows of some cluster differ in.
    cluster: str | None = None
    varying: tuple[str, ...] = ()
    # The scores whose sums by band are kept, and the base metrics that they were kept for.
    banded: tuple[str, ...] = ()
    band_metrics: tuple[str, ...] = ()
    # The scores that are set against the label though no base metric asks for it. Their sums enter
    # no hash, and tables add without them unless all have them.
    calibrated: tuple[str, ...] = ()

    @property
    def attributes(self) -> tuple[str, ...]:
        return self.control + self.sensitive

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns that are read as numbers, whether or not they make a decision."""
        return tuple(dict.fromkeys([*(column for column, _ in self.means), *self.banded]))

    @property
    def shares_clusters(self) -> bool:
        """Whether some cluster is in two subgroups of one stratum, or may be."""
        return not set(self.varying).isdisjoint(self.sensitive)


def axis_lengths(design: Design, keys: Sized, classes: Sized) -> dict[Axis, int]:
    sized: dict[Axis, Sized] = {
        "model": design.models,
        "pair": model_pairs(design.models),
        "mean": design.means,
        "score": design.calibrated,
        "subgroup": keys,
        "class": classes,
    }
    levels: dict[Axis, int] = {"level": 2 ** len(design.varying) if design.cluster else 0}
    return levels | {axis: len(items) for axis, items in sized.items()}


def fewer_values_hint(attribute: str, values: Iterable[object]) -> str:
    if looks_like_date(next(filter(None, values), None)):
        return cut_into_periods(attribute) + "."
    return f"leave it out if it identifies people, or cut it into bands with {option_name('bin')}."


def check_size(design: Design, keys: Sequence[Key], classes: Sequence[str]) -> None:
    """Refuse a table past the limits, before any room is made for it."""
    if len(keys) > MAX_SUBGROUPS:
        levels = [len(set(values)) for values in zip(*keys, strict=True)]
        place = levels.index(max(levels))
        widest = design.attributes[place]
        raise FairsectError(
            f"there are more than {MAX_SUBGROUPS:,} subgroups, which is the limit: "
            f"column {quote(widest)} holds {max(levels):,} values.",
            fewer_values_hint(widest, (key[place] for key in keys)),
        )
    if len(classes) > MAX_CLASSES:
        raise FairsectError(
            f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.",
            f"if the predictions are scores, read them with {option_name('score')} and "
            f"{option_name('threshold')}.",
        )
    if (size := len(keys) * len(design.models) * len(classes)) > MAX_CONFUSION_MATRICES:
        raise FairsectError(
            f"subgroups × models × classes is {size:,}, "
            f"and the limit is {MAX_CONFUSION_MATRICES:,}.",
            "audit fewer models or attributes at a time.",
        )
