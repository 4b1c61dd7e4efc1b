"""The interview of `fairsect advise`: asking at a terminal for what the options left out.

It asks in turn for the answers that choose a meta-metric, the limits of the rules, a policy file
and the data's columns. The questions go to standard error, so that standard output holds only the
advice.
"""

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
from fairsect.cli.output import terminal_width
from fairsect.meta.part import checked_number
from fairsect.metrics.catalogue import choose_metrics
from fairsect.options.declarations import ReadOptions
from fairsect.render.answer import capitalised
from fairsect.render.blocks import printable
from fairsect.sources.layout import read_layout


def ask_for_missing_options(options: dict[str, Any], files: list[str] | None) -> dict[str, Any]:
    """Return the options of `advise`, completed by the user's answers.

    Nothing is asked without a terminal, and `advise` then names the missing option. Nor is
    anything asked about a score that makes no decision, since its rule needs no answers.
    """
    unanswered = [question for question in QUESTIONS if question.name not in options]
    is_terminal = bool(sys.stdin and sys.stdin.isatty())
    if not is_terminal or not unanswered or is_uncut_score(options):
        return options

    options = options | {question.name: _ask_choice(question) for question in unanswered}
    if options["pattern"] == "spread" and "distance" not in options:
        options["distance"] = _ask_choice(DISTANCE) == "yes"
    advice = recommend(options, adverse=stated_direction(options))
    _say("")
    _say(f"The score is {advice.meta}, on {advice.metric}. {advice.description}")

    options |= _ask_limits(options)
    has_limit = any(name in options for name in LIMITS)
    if has_limit and "policy" not in options:
        options |= _ask_policy_file(overwrite=options.get("overwrite", False))
    if files or "policy" in options:
        options |= _ask_usable_columns(options, files)
    return options


def _ask_choice(question: Question) -> str:
    """Ask a multiple-choice question until the answer is a choice's number or name."""
    _say("")
    _say(question.text)
    by_number = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    for number, choice in by_number.items():
        _say(f"{number}. {question.choices[choice]} ({choice})", indent="  ")
    while True:
        answer = _ask(f"Choose 1 to {len(by_number)}:", question.name).lower()
        choice = by_number.get(answer, answer)
        if choice in question.choices:
            return choice
        _say("That is not one of the choices.")


def _ask_limits(options: dict[str, Any]) -> dict[str, float]:
    """Ask for each limit that fits the answers and was not given, and return those entered."""
    prompts = {"at_most": "The largest acceptable score"}
    if baseline := options.get("baseline"):
        prompts["worse_by_at_most"] = f"How far it may exceed that of {printable(baseline)}"
    if options["harm"] == "unequal-access":
        prompts["impact_at_least"] = "The lowest acceptable impact ratio, 0.8 for the 80% rule"
    limits = {}
    for name, prompt in prompts.items():
        if name not in options and (limit := _ask_limit(name, prompt)) is not None:
            limits[name] = limit
    return limits


def _ask_limit(name: str, prompt: str) -> float | None:
    """Ask for one limit until it is valid, or return None if the user enters nothing."""
    is_allowed, allowed = LIMITS[name]
    while answer := _ask(f"{prompt} (Enter for none):", name.replace("_", "-")):
        try:
            return checked_number(answer, is_allowed, "The limit", allowed)
        except FairsectError as error:
            _say(printable(f"{error.problem} {capitalised(error.hint)}"))
    return None


def _ask_policy_file(*, overwrite: bool) -> dict[str, Any]:
    """Ask where to write the policy, and get consent before replacing a file."""
    while path := _ask("A policy file to write (Enter for none):", "policy"):
        if overwrite or not Path(path).exists():
            return {"policy": path}
        consent = _ask(f"{printable(path)} exists. Overwrite it? (y/N)", "overwrite")
        if consent.lower() in ("y", "yes"):
            return {"policy": path, "overwrite": True}
    return {}


def _ask_usable_columns(options: dict[str, Any], files: list[str] | None) -> dict[str, Any]:
    """Ask for the missing columns until they work, so that a typo loses no other answer."""
    while columns := _ask_columns(options):
        try:
            _check_columns(options | columns, files)
        except FairsectError as error:
            _say(printable(f"{error.problem} {error.hint}"))
        else:
            return columns
    return {}


def _ask_columns(options: dict[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    if "sensitive" not in options:
        names = _ask("The columns of the sensitive attributes, with commas between:", "sensitive")
        columns["sensitive"] = [name.strip() for name in names.split(",") if name.strip()]
    if "prediction" not in options and "score" not in options:
        columns["prediction"] = _ask("The column of the model's decisions:", "prediction") or None
    if "label" not in options:
        label = _ask("The column of the true outcomes (Enter for none):", "label")
        columns["label"] = label or None
    return columns


def _check_columns(options: dict[str, Any], files: list[str] | None) -> None:
    """Raise a `FairsectError` unless the columns can be read and give the recommended metric."""
    reading = ReadOptions.among(options)
    design = tabulate(files, **reading).design if files else read_layout(reading).design
    choose_metrics(recommend(options).metric, design)


def _ask(prompt: str, option: str) -> str:
    """Return one line of input. If the input has ended, name the option to give instead."""
    print(prompt, end=" ", file=sys.stderr, flush=True)
    if line := sys.stdin.readline():
        return line.strip()
    print(file=sys.stderr)
    raise FairsectError(f"the input ended before --{option} was answered.", "give it as an option.")


def _say(text: str, indent: str = "") -> None:
    wrapped = textwrap.fill(
        text, terminal_width(), initial_indent=indent, subsequent_indent=indent * 3
    )
    print(wrapped, file=sys.stderr)
