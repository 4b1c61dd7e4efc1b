"""Run the examples in the docs, and write their real output into the pages.

    python scripts/docs_output.py [PAGE ...]

A page runs from top to bottom, in a folder that holds the files of docs/example-data.md.
What happens to a fenced block depends on its language:

    console   Each `$ fairsect ...`, `$ cat FILE` and `$ echo $?` is run at 80 columns, and its
              output is written below it.
    python    It is run. The blocks of a page share their variables.
    text      After an `output` comment, it gets what the last Python block printed.
    sh        Each line that starts with `fairsect` is run, and must succeed.
    toml      If its first line is `# NAME.toml`, it is saved under that name.

A comment on the line before a block chooses an excerpt, and `...` marks what is left out:

    <!-- output: paragraphs 1-2, 4, -1 -->     Blank lines divide paragraphs. -1 is the last.
    <!-- output: paragraphs 1, "max:one" -->   The first paragraph that contains the quoted text.
    <!-- output: items 1-3 -->                 An item is a paragraph or a bullet point.
    <!-- output: lines 1-12 -->
    <!-- output: all -->
"""

import io
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from fairsect.cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = {"COLUMNS": "80", "MPLBACKEND": "agg"}
BAD_INPUT = 2

BLOCK = re.compile(
    r"^(?:<!-- output: (?P<excerpt>[^\n]*) -->\n+)?```(?P<language>\w*)\n(?P<body>.*?)^```",
    flags=re.M | re.S,
)
COMMAND = re.compile(r"^\$ (?:.*\\\n)*.*\n", flags=re.M)
# Where each unit of an excerpt starts.
UNIT_STARTS = {"lines": r"(?<=\n)", "paragraphs": r"(?<=\n\n)", "items": r"(?<=\n\n)|(?<=\n)(?=- )"}


def blocks(page: Path, language: str) -> list[str]:
    matches = BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [match["body"] for match in matches if match["language"] == language]


def excerpt(output: str, choice: str) -> str:
    """The part of `output` that an `output` comment chooses, such as `paragraphs 1-2`."""
    output = "".join(line.rstrip() + "\n" for line in output.rstrip().splitlines())
    if choice == "all":
        return output
    unit, _, selectors = choice.partition(" ")
    parts = [part for part in re.split(UNIT_STARTS[unit], output) if part]
    chosen: set[int] = set()
    for selector in re.findall(r'"[^"]*"|[^\s,]+', selectors):
        chosen.update(_positions(selector, parts))
    shown = ""
    for position, part in enumerate(parts):
        if position in chosen:
            shown += part
        elif position == 0 or position - 1 in chosen:
            shown += "...\n"
        if position not in chosen and position + 1 in chosen and part.endswith("\n\n"):
            shown += "\n"
    return shown


def _positions(selector: str, parts: list[str]) -> range:
    if selector.startswith('"'):
        matches = (n for n, part in enumerate(parts) if selector[1:-1] in " ".join(part.split()))
        first = last = next(matches, -1)
    elif selector.startswith("-"):
        first = last = len(parts) + int(selector)
    else:
        start, _, end = selector.partition("-")
        first, last = int(start) - 1, int(end or start) - 1
    if not 0 <= first <= last < len(parts):
        raise ValueError(f"{selector} is not in this output:\n{''.join(parts)}")
    return range(first, last + 1)


def run_fairsect(arguments: list[str]) -> tuple[int, str, str]:
    """The exit status, the standard output and the standard error of one command."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(arguments)
    return status, out.getvalue(), err.getvalue()


def write_example_files() -> None:
    """Write the example data and the reference's policy into the current folder."""
    exec(blocks(ROOT / "docs" / "example-data.md", "python")[0], {})
    policy = blocks(ROOT / "docs" / "policy.md", "toml")[0]
    Path("policy.toml").write_text(policy, encoding="utf-8")


class PageRunner:
    """Runs the examples of one page in the current folder."""

    def __init__(self, fairsect: Callable[[list[str]], tuple[int, str, str]] = run_fairsect):
        self.fairsect = fairsect
        self.variables: dict[str, Any] = {"__name__": __name__}
        self.printed = ""

    def refreshed(self, text: str) -> str:
        """The page's text, with the real output in place of the output that it shows."""
        return BLOCK.sub(self._refresh_block, text)

    def _refresh_block(self, block: re.Match[str]) -> str:
        language, body, choice = block["language"], block["body"], block["excerpt"]
        if language == "console":
            body = self._run_console(body, choice or "all")
        elif language == "python":
            with redirect_stdout(io.StringIO()) as out:
                exec(body, self.variables)
            self.printed = out.getvalue()
        elif language == "text" and choice:
            body = excerpt(self.printed, choice)
        elif language == "sh":
            self._run_shell(body)
        elif language == "toml" and (name := re.match(r"# ([\w-]+\.toml)\n", body)):
            Path(name[1]).write_text(body, encoding="utf-8")
        for folder in (Path.cwd(), ROOT):
            if body != block["body"] and f"{folder}{os.sep}" in body:
                raise ValueError(f"Choose an excerpt without this machine's folders:\n{body}")
        return block.string[block.start() : block.start("body")] + body + "```"

    def _run_console(self, body: str, choice: str) -> str:
        commands = COMMAND.findall(body)
        session, status = "", 0
        for command in commands:
            match shlex.split(command.replace("\\\n", ""), comments=True)[1:]:
                case ["fairsect", *arguments]:
                    status, out, err = self.fairsect(arguments)
                    if status == BAD_INPUT and "$ echo $?\n" not in commands:
                        raise ValueError(f"{command}{err}If that is meant, add `$ echo $?`.")
                    session += command + excerpt(out + err, choice)
                case ["cat", name]:
                    session += command + excerpt(Path(name).read_text(encoding="utf-8"), choice)
                case ["echo", "$?"]:
                    session += f"{command}{status}\n"
                case _:
                    raise ValueError(f"Only fairsect, cat and `echo $?` can be run: {command}")
        return session

    def _run_shell(self, body: str) -> None:
        for line in body.replace("\\\n", "").splitlines():
            words = shlex.split(line, comments=True)
            if words[:1] == ["fairsect"]:
                status, _, err = self.fairsect(words[1:])
                if status or err:
                    raise ValueError(f"{line}\nexited with {status}. {err}")


def refresh(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    if not any(
        block["excerpt"] or block["language"] == "console" for block in BLOCK.finditer(text)
    ):
        return
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_example_files()
        refreshed = PageRunner().refreshed(text)
    if refreshed != text:
        page.write_text(refreshed, encoding="utf-8")
        print(f"Refreshed {page.name}. Check that its prose still fits the output.")


if __name__ == "__main__":
    os.environ.update(ENVIRONMENT)
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
