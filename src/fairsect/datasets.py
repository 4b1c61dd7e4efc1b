"""Loaders for two public data sets, UCI Adult and ProPublica's COMPAS.

A loader first looks for the original file in a local folder. If the file is not there, the loader
downloads it from its publisher, verifies its SHA-256 checksum, and keeps it in the user's cache.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fairsect._core.errors import FairsectError
from fairsect._core.saving import StrPath
from fairsect._core.text import quote

__all__ = ["load_adult", "load_compas"]

# The Adult files have no header row.
_ADULT_COLUMNS = (
    "age",
    "workclass",
    "fnlwgt",
    "education",
    "education_num",
    "marital_status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital_gain",
    "capital_loss",
    "hours_per_week",
    "native_country",
    "income",
)


@dataclass(frozen=True)
class _PublishedFile:
    """A data file as its publisher distributes it.

    Attributes:
        home: The URL of the folder that holds the file.
        names: The publisher's name for the file, followed by other names that a copy may have.
        sha256: The checksum that a download must have.
        rows: The number of rows of data.
    """

    home: str
    names: tuple[str, ...]
    sha256: str
    rows: int


_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult/"
_ORIGINALS = {
    "train": _PublishedFile(
        _UCI,
        ("adult.data",),
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
        32_561,
    ),
    "test": _PublishedFile(
        _UCI,
        ("adult.test",),
        "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
        16_281,
    ),
    "compas": _PublishedFile(
        "https://raw.githubusercontent.com/propublica/compas-analysis/master/",
        ("compas-scores-two-years.csv", "compas-two-years.csv"),
        "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
        7_214,
    ),
}


def load_adult(split: Literal["train", "test"] = "train", *, folder: StrPath | None = None) -> Any:
    """Load UCI Adult (Becker and Kohavi, 1996; CC BY 4.0) as a pandas data frame.

    The label `income` is ">50K" or "<=50K" in both splits. The file's "?" for an unknown value is
    kept as text.

    Args:
        split: "train" for adult.data, or "test" for adult.test.
        folder: The folder to look in first. The default is the environment variable FAIRSECT_DATA.
            A file that is not there is downloaded once, to the user's cache.

    Returns:
        A frame with 15 columns, and 32,561 rows for "train" or 16,281 for "test".

    Raises:
        FairsectError: If there is no such split, a local file is not the published data, or the
            download fails.

    Examples:
        >>> from fairsect.datasets import load_adult
        >>> load_adult("test").shape  # doctest: +SKIP
        (16281, 15)
    """
    if split not in ("train", "test"):
        raise FairsectError(f"Adult has no split {split!r}.", "choose 'train' or 'test'.")
    # The first line of adult.test is a comment that starts with "|", and its labels end with ".".
    frame = _read(
        _ORIGINALS[split],
        folder,
        "income",
        names=_ADULT_COLUMNS,
        skipinitialspace=True,
        comment="|",
    )
    return frame.assign(income=frame["income"].str.removesuffix("."))


def load_compas(*, folder: StrPath | None = None) -> Any:
    """Load ProPublica's two-year COMPAS data (Angwin, Larson, Mattu and Kirchner, 2016).

    Args:
        folder: The folder to look in first, as for `load_adult`.

    Returns:
        A pandas frame of all 7,214 people, before ProPublica's filters. `two_year_recid` is 1 for
        those who reoffended within two years, and `decile_score` is the risk score, from 1 to 10.

    Raises:
        FairsectError: If a local file is not the published data, or the download fails.

    Examples:
        >>> from fairsect.datasets import load_compas
        >>> len(load_compas())  # doctest: +SKIP
        7214
    """
    frame = _read(_ORIGINALS["compas"], folder, "two_year_recid")
    # The file has these two columns twice, and pandas adds ".1" to the names of the repeats.
    return frame.drop(columns=["decile_score.1", "priors_count.1"], errors="ignore")


def _read(original: _PublishedFile, folder: StrPath | None, label: str, **dialect: Any) -> Any:
    """Read a local copy of a file, or else download it. `dialect` is passed to `read_csv`.

    A valid local copy may have other line endings or fewer columns, so its checksum is not checked.
    Instead it must have the right number of rows, and exactly two values in the column `label`.
    """
    import pandas as pd

    path = _local_copy(original, folder)
    if path is None:
        return pd.read_csv(_download(original), **dialect)
    with suppress(ValueError, KeyError):
        frame = pd.read_csv(path, **dialect)
        if len(frame) == original.rows and frame[label].nunique(dropna=False) == 2:
            return frame
    raise FairsectError(
        f"file {quote(str(path))} is not the published data, "
        f"which has {original.rows:,} rows, each with one of two values of {quote(label)}.",
        f"replace it with {original.home + original.names[0]}, or remove it to download that.",
    )


def _local_copy(original: _PublishedFile, folder: StrPath | None) -> Path | None:
    """Find the file in `folder`, or by default in the folder that FAIRSECT_DATA names."""
    folder = folder or os.environ.get("FAIRSECT_DATA")
    if not folder:
        return None
    for name in original.names:
        path = Path(folder, name).expanduser()
        if path.is_file():
            return path
    return None


def _download(original: _PublishedFile) -> Path:
    """Return the path of the file in the user's cache, downloading the file if necessary."""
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
