"""Adult and COMPAS, from a folder of the original files or from their publishers."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fairsect.errors import FairsectError
from fairsect.saving import StrPath
from fairsect.text import quote

__all__ = ["load_adult", "load_compas"]

_ADULT_COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation"),
    *("relationship", "race", "sex", "capital_gain", "capital_loss", "hours_per_week"),
    *("native_country", "income"),
)


@dataclass(frozen=True)
class _Original:
    home: str
    # The publisher's name for the file, and any other that a copy may have.
    names: tuple[str, ...]
    sha256: str


_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult/"
_ORIGINALS = {
    "train": _Original(
        _UCI, ("adult.data",), "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"
    ),
    "test": _Original(
        _UCI, ("adult.test",), "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05"
    ),
    "compas": _Original(
        "https://raw.githubusercontent.com/propublica/compas-analysis/master/",
        ("compas-scores-two-years.csv", "compas-two-years.csv"),
        "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    ),
}


def load_adult(split: Literal["train", "test"] = "train", *, folder: StrPath | None = None) -> Any:
    """UCI Adult (Becker and Kohavi, 1996; CC BY 4.0) as a pandas frame.

    `income` is ">50K" or "<=50K" in both splits, and "?" stays a value.

    Args:
        split: "train" for adult.data, or "test" for adult.test.
        folder: Where to look first; by default the folder named by FAIRSECT_DATA. A file that is
            not there is downloaded once, to the user's cache.
    """
    import pandas as pd

    if split not in ("train", "test"):
        raise FairsectError(f"Adult has no split {split!r}.", "choose 'train' or 'test'.")
    path = _locate(_ORIGINALS[split], folder)
    # adult.test opens with a line that starts with a bar, and its labels end in a full stop.
    frame = pd.read_csv(path, names=_ADULT_COLUMNS, skipinitialspace=True, comment="|")
    return frame.assign(income=frame["income"].str.removesuffix("."))


def load_compas(*, folder: StrPath | None = None) -> Any:
    """ProPublica's two-year COMPAS data (Angwin, Larson, Mattu and Kirchner, 2016), all rows.

    Args:
        folder: As for `load_adult`.
    """
    import pandas as pd

    frame = pd.read_csv(_locate(_ORIGINALS["compas"], folder))
    # The file has these two columns twice.
    return frame.drop(columns=["decile_score.1", "priors_count.1"], errors="ignore")


def _locate(original: _Original, folder: StrPath | None) -> Path:
    folder = folder or os.environ.get("FAIRSECT_DATA")
    for name in original.names if folder else ():
        if (path := Path(folder or "", name).expanduser()).is_file():
            return path
    import pooch

    name = original.names[0]
    try:
        cache = pooch.os_cache("fairsect")
        return Path(pooch.retrieve(original.home + name, f"sha256:{original.sha256}", name, cache))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
        raise FairsectError(
            f"{quote(original.home + name)} could not be downloaded: {cause}.",
            f"put {name} in a folder, and name that with folder= or FAIRSECT_DATA.",
        ) from error
