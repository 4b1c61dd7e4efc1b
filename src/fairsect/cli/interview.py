"""Asking at a terminal for the answers that `fairsect advise` was not given."""

import sys
import textwrap
from pathlib import Path
from typing import Any

from fairsect._core.errors import FairsectError
from fairsect.analyses.advice.compute import LIMITS
from fairsect.analyses.advice.questions import (
    DISTANCE,
    QUESTIONS,
    Question,
    is_uncut_score,
    recommend,
    stated_direction,
)
from fairsect.api.tables import tabulate
from fairsect.cli.output import width
from fairsect.meta.part import checked_number
from fairsect.metrics.catalogue import choose_metrics
from fairsect.options.declarations import ReadOptions
from fairsect.render.blocks import printable
from fairsect.sources.layout_rules import read_layout


def complete(options: dict[str, Any], files: list[str] | None) -> dict[str, Any]:
    """Without a terminal nothing is asked, and the library then names the missing option.

    Nor is anything asked about a score that makes no decision, whose rule needs no answers.
    """
    unanswered = [question for question in QUESTIONS if question.name not in options]
    if not (sys.stdin and sys.stdin.isatty() and unanswered) or is_uncut_score(options):
        return options
    options = options | {question.name: _choose(question) for question in unanswered}
    if options["pattern"] == "spread" and "distance" not in options:
        options["distance"] = _choose(DISTANCE) == "yes"
    advice = recommend(options, adverse=stated_direction(options))
    _say("")
    _say(f"The score is {advice.meta}, on {advice.metric}. {advice.description}")
    prompts = {"at_most": "The largest acceptable score"}
    if baseline := options.get("baseline"):
        prompts["worse_by_at_most"] = f"How far it may exceed that of {printable(baseline)}"
    if options["harm"] == "unequal-access":
        prompts["impact_at_least"] = "The lowest acceptable impact ratio, 0.8 for the 80% rule"
    for name, prompt in prompts.items():
        if name not in options and (limit := _limit(name, prompt)) is not None:
            options[name] = limit
    if options.keys() & LIMITS and "policy" not in options:
        options |= _policy_file(overwrite=options.get("overwrite", False))
    while files or "policy" in options:
        columns = _columns(options)
        if not columns or _works(options | columns, files):
            return options | columns
    return options


def _works(options: dict[str, Any], files: list[str] | None) -> bool:
    """Try the columns now, so that a slip does not cost all the other answers."""
    reading = ReadOptions.among(options)
    try:
        design = tabulate(files, **reading).design if files else read_layout(reading).design
        choose_metrics(recommend(options).metric, design)
    except FairsectError as error:
        _say(printable(f"{error.problem} {error.hint}"))
        return False
    return True


def _ask(prompt: str, option: str) -> str:
    print(prompt, end=" ", file=sys.stderr, flush=True)
    if line := sys.stdin.readline():
        return line.strip()
    print(file=sys.stderr)
    raise FairsectError(f"the input ended before --{option} was answered.", "give it as an option.")


def _say(words: str, indent: str = "") -> None:
    lines = textwrap.fill(words, width(), initial_indent=indent, subsequent_indent=indent * 3)
    print(lines, file=sys.stderr)


def _choose(question: Question) -> str:
    _say("")
    _say(question.text)
    by_number = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    for number, choice in by_number.items():
        _say(f"{number}. {question.choices[choice]} ({choice})", "  ")
    while True:
        answer = _ask(f"Choose 1 to {len(by_number)}:", question.name).lower()
        if (choice := by_number.get(answer, answer)) in question.choices:
            return choice
        _say("That is not one of the choices.")


def _limit(name: str, prompt: str) -> float | None:
    is_allowed, allowed = LIMITS[name]
    while answer := _ask(f"{prompt} (Enter for none):", name.replace("_", "-")):
        try:
            return checked_number(answer, is_allowed, "The limit", allowed)
        except FairsectError as error:
            _say(printable(f"{error.problem} {error.hint.capitalize()}"))
    return None


def _policy_file(*, overwrite: bool) -> dict[str, Any]:
    while path := _ask("A policy file to write (Enter for none):", "policy"):
        if overwrite or not Path(path).exists():
            return {"policy": path}
        if _ask(f"{printable(path)} exists. Overwrite it? (y/N)", "overwrite").lower() in (
            "y",
            "yes",
        ):
            return {"policy": path, "overwrite": True}
    return {}


def _columns(options: dict[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    if "sensitive" not in options:
        names = _ask("The columns of the sensitive attributes, with commas between:", "sensitive")
        columns["sensitive"] = [name.strip() for name in names.split(",") if name.strip()]
    if "prediction" not in options and "score" not in options:
        columns["prediction"] = _ask("The column of the model's decisions:", "prediction") or None
    if "label" not in options:
        columns["label"] = (
            _ask("The column of the true outcomes (Enter for none):", "label") or None
        )
    return columns
