"""The account of what was read, used and left out."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from fairsect.auditing.results import LeftOut, Provenance, Usage, Values
from fairsect.subgroups import describe
from fairsect.table import Table
from fairsect.text import commonest_spellings, counted, fold, listing, loosely, natural_order, quote

_SHOWN = 5


def provenance(table: Table, *, adverse: bool, notes: Iterable[str] = ()) -> Provenance:
    rows_lost, people_lost = (int(total) for total in table.left_out.sum(axis=0))
    lost = table.left_out[:, 0]
    left_out = tuple(
        LeftOut(table.subgroups.named(index), int(lost[index]))
        for index in np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)]
    )
    people = int(table.people.sum())
    return Provenance(
        sensitive=table.design.sensitive,
        control=table.design.control,
        rows=Usage(table.intake.rows, table.intake.rows - rows_lost),
        people=Usage(people + people_lost, people),
        left_out=left_out,
        values=tuple(
            Values(column, _sorted(meaning.positive), _sorted(meaning.negative))
            for column, meaning in table.intake.meanings.items()
        ),
        classes=table.classes if table.design.multiclass else None,
        weighted=table.design.weighted,
        adverse=adverse,
        notes=(*_notes(table, left_out), *notes),
    )


def left_out_note(left_out: tuple[LeftOut, ...]) -> str:
    shown = [f"{each.rows:,} from {describe(each.key.values())}" for each in left_out[:_SHOWN]]
    if rest := left_out[_SHOWN:]:
        rows = sum(each.rows for each in rest)
        shown.append(f"{rows:,} from {counted(len(rest), 'other subgroup')}")
    total = counted(sum(each.rows for each in left_out), "row")
    return f"Left out {total} with a missing label or prediction: {'; '.join(shown)}."


def _notes(table: Table, left_out: tuple[LeftOut, ...]) -> Iterator[str]:
    intake = table.intake
    if left_out:
        yield left_out_note(left_out)
    if intake.blank_rows:
        yield f"Skipped {counted(intake.blank_rows, 'blank row')}."
    if not table.design.keep_case:
        for name, spellings in intake.spellings.items():
            yield from _case_note(f"In {quote(name)}", spellings)
        yield from _case_note("Among the classes", intake.class_spellings)
    for name, spellings in intake.spellings.items():
        yield from _lookalike_note(name, spellings, keep_case=table.design.keep_case)
    if table.design.soft_models:
        yield "Scores were read as probabilities, so the rates are expected rates."


def _case_note(where: str, spellings: Mapping[str, int]) -> Iterator[str]:
    merged = {
        spelling: shown
        for spelling, shown in commonest_spellings(spellings, keep_case=False).items()
        if fold(spelling, keep_case=True) != fold(shown, keep_case=True)
    }
    if merged:
        yield (
            f"{where}, values that differ only in letter case were merged: {listing(merged)} "
            f"into {listing(dict.fromkeys(merged.values()))}. --keep-case keeps them apart."
        )


def _lookalike_note(name: str, spellings: Mapping[str, int], *, keep_case: bool) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for value in dict.fromkeys(commonest_spellings(spellings, keep_case=keep_case).values()):
        alike.setdefault(loosely(value, keep_case=keep_case), []).append(value)
    if lookalikes := [value for values in alike.values() if len(values) > 1 for value in values]:
        yield f"In {quote(name)}, {listing(lookalikes)} look alike but were kept apart."


def _sorted(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=natural_order))
