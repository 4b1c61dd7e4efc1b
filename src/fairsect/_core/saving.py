"""Writing a file whole or not at all."""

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
    """Find out before any long work that the output cannot be written, or would replace input."""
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


def write_whole(path: StrPath, content: str | bytes) -> None:
    """Replace a file. GitHub's step summary, which a step's commands share, is appended to."""
    check_destination(path)
    content = content.encode() if isinstance(content, str) else content
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or a device cannot be replaced.
            Path(path).write_bytes(content)
        elif _is_step_summary(Path(path)):
            _append(Path(path), content)
        else:
            _replace(Path(path).resolve(), content)
    except OSError as error:
        raise FairsectError(
            f"cannot write {quote(str(path))}: {error.strerror}.", "choose another path."
        ) from None


def _is_step_summary(path: Path) -> bool:
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return summary is not None and _same_file(path, Path(summary))


def _append(target: Path, content: bytes) -> None:
    with target.open("ab") as file:
        # Without a blank line, Markdown would take it for part of the last table or paragraph.
        file.write(b"\n\n" + content if file.tell() else content)


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".fairsect-{secrets.token_hex(8)}")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _same_file(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)
