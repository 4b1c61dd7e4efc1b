"""Checking an output path, and writing a file atomically.

The content is written to a temporary file in the same folder, which then replaces the target. A run
that fails or is interrupted therefore never leaves a half-written file.
"""

import os
import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path

from fairsect._core.errors import FairsectError, option_name
from fairsect._core.text import quote

StrPath = str | os.PathLike[str]


def check_destination(
    path: StrPath, inputs: Iterable[object] = (), *, overwrite: bool = True
) -> None:
    """Raise an error if `path` is not a suitable place for an output file.

    Call this before any long computation. It refuses a folder, a path in a folder that does not
    exist, a path that is also among `inputs`, and any existing file unless `overwrite` is true.
    """
    target = Path(path)
    if target.is_dir() or not target.resolve().parent.is_dir():
        problem = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise FairsectError(f"cannot write {quote(str(path))}: {problem}.", "choose another path.")
    if not overwrite and target.exists():
        raise FairsectError(
            f"{quote(str(path))} exists.",
            f"choose another path, or add {option_name('overwrite')}.",
        )
    for source in inputs:
        if isinstance(source, str | os.PathLike) and _same_file(target, Path(source).expanduser()):
            raise FairsectError(
                f"{quote(str(path))} is an input, and would be overwritten.", "choose another path."
            )


def write_atomically(path: StrPath, content: str | bytes) -> None:
    """Write a file atomically, replacing any file that is already there.

    There are two exceptions. A pipe or a device is written to directly. The step summary of GitHub
    Actions is appended to, because all the commands of a step share that file.
    """
    check_destination(path)
    target = Path(path)
    if isinstance(content, str):
        content = content.encode()
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(content)
        elif _is_step_summary(target):
            _append(target, content)
        else:
            _replace(target.resolve(), content)
    except OSError as error:
        raise FairsectError(
            f"cannot write {quote(str(path))}: {error.strerror}.", "choose another path."
        ) from None


def _is_step_summary(path: Path) -> bool:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return summary is not None and _same_file(path, Path(summary))


def _append(target: Path, content: bytes) -> None:
    with target.open("ab") as file:
        if file.tell() > 0:
            # Without a blank line, Markdown would continue the previous table or paragraph.
            content = b"\n\n" + content
        file.write(content)


def _replace(target: Path, content: bytes) -> None:
    """Write a temporary file with the target's permissions, and rename it to the target."""
    temporary = target.with_name(f".fairsect-{secrets.token_hex(8)}")
    try:
        temporary.touch()
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.write_bytes(content)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _same_file(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)
