"""A new field or a new kind of report is withheld or refused, and never published unreviewed."""

from dataclasses import dataclass, field, fields, make_dataclass

import numpy as np
import pandas as pd
import pytest
from samples import GAP, counts

import fairsect
from fairsect._core.allowlist import UnreviewedFieldError, carry_over
from fairsect.analyses.audit.results import Audit
from fairsect.analyses.gate.results import Case, Check, RuleVerdict
from fairsect.analyses.hiring import results as hiring
from fairsect.analyses.like_for_like.results import PooledResult, StrataDisagreement
from fairsect.auditing.base_report import Provenance
from fairsect.auditing.provenance import provenance_of
from fairsect.auditing.settings import read_settings
from fairsect.mitigation import FairLogisticRegression, tradeoff
from fairsect.mitigation.alternatives.report import Point
from fairsect.render.exports import LongTable
from fairsect.render.outline import Outline
from fairsect.reporting.documents import Document, Shareable, Tabular
from fairsect.table.design import Intake

BY_G = {"sensitive": "g", "prediction": "p", "count": "n"}


@pytest.fixture
def plant_field(monkeypatch):
    """Give a dataclass one more field, as if someone had added it without thought of privacy."""

    def plant(cls):
        [planted] = fields(make_dataclass("Planted", [("secret", str, field(init=False))]))
        monkeypatch.setitem(cls.__dataclass_fields__, "secret", planted)
        monkeypatch.setattr(cls, "secret", "one person's result", raising=False)

    return plant


def small_strata():
    """In each of 12 jobs, subgroup c has 3 people, so only pooled figures can show c."""
    jobs = [counts("abc", [50, 40, 1], [100, 100, 3], "g").assign(job=f"j{n}") for n in range(12)]
    return pd.concat(jobs)


def pooled_audit():
    report = fairsect.audit(small_strata(), **BY_G, control="job", meta=GAP, hide_below=5)
    assert report.withheld.pooled_only


def pooled_check():
    rule = {"metric": "selection_rate", "meta": GAP, "at_most": 0.1, "pooled": True}
    policy = BY_G | {"control": "job", "rule": [rule | {"rationale": "Equal access."}]}
    assert fairsect.check(small_strata(), policy, hide_below=5).withheld.pooled_only


def audit_with_one_person():
    frame = counts("abc", [50, 40, 1], [100, 100, 1], "g")
    assert fairsect.audit(frame, **BY_G, meta=GAP, hide_below=5).withheld.rows_left_out == 1


def hiring_with_a_small_category():
    races = ["White", "Black", "Asian", "Hispanic"]
    keys = [(sex, race) for sex in ("Female", "Male") for race in races]
    # The last category has two people in each job.
    selected, applicants = [105, *[100] * 6, 1], [*[200] * 7, 2]
    jobs = [counts(keys, selected, applicants).assign(job=job) for job in ("clerk", "driver")]
    columns = {"sex": "sex", "race": "race", "job": "job", "prediction": "p", "count": "n"}
    report = fairsect.hiring_audit(pd.concat(jobs), **columns, hide_below=5)
    assert any(category.withheld for category in report.tables[2].categories)


def tradeoff_record():
    rng = np.random.default_rng(0)
    X, sex = rng.normal(size=(300, 2)), np.array([*"FM" * 146, *"X" * 8])
    y = X[:, 0] + rng.normal(size=300) > 0
    model = FairLogisticRegression(meta=GAP)
    search = tradeoff(model, X, y, sensitive_features=sex, strengths=[0], random_state=0)
    assert "withheld" in search.to_markdown()


# Each class that is computed with the small subgroups and then copied, and a report that copies it.
COPIED_CLASSES = [
    (Intake, audit_with_one_person),
    (Audit, pooled_audit),
    (PooledResult, pooled_audit),
    (StrataDisagreement, pooled_audit),
    (Check, pooled_check),
    (RuleVerdict, pooled_check),
    (Case, pooled_check),
    (hiring.HiringAudit, hiring_with_a_small_category),
    (hiring.CategoryValues, hiring_with_a_small_category),
    (hiring.ImpactTable, hiring_with_a_small_category),
    (hiring.Category, hiring_with_a_small_category),
    (hiring.AcrossJobs, hiring_with_a_small_category),
    (hiring.JobComparison, hiring_with_a_small_category),
    (hiring.Assessment, hiring_with_a_small_category),
    (Point, tradeoff_record),
]


@pytest.mark.parametrize("make_report", dict.fromkeys(make for _, make in COPIED_CLASSES))
def test_the_allowlists_cover_every_field(make_report):
    make_report()


@pytest.mark.parametrize(("cls", "make_report"), COPIED_CLASSES)
def test_a_new_field_of_a_copied_result_is_refused(cls, make_report, plant_field):
    plant_field(cls)
    with pytest.raises(UnreviewedFieldError, match=f"{cls.__name__} .*secret"):
        make_report()


def test_a_copy_has_the_allowed_fields_and_the_changes():
    person = make_dataclass("Person", ["name", "job", ("pay", float, 0.0)])("Ann", "clerk", 50.0)
    copy = carry_over(person, "name job", pay=None)
    assert (copy.name, copy.job, copy.pay) == ("Ann", "clerk", None)
    with pytest.raises(UnreviewedFieldError, match="pay"):
        carry_over(person, "name job")


@dataclass(frozen=True)
class Careless(Provenance):
    """A result that simply lists the rate of every subgroup."""

    rates: tuple


@dataclass(frozen=True, repr=False)
class CarelessReport(Tabular, Careless):
    _outline = Outline([])

    def _long_table(self):
        return LongTable({}, [])


def careless(selected_of_three, hide_below):
    table = fairsect.tabulate(
        counts("abc", [50, 25, selected_of_three], [100, 100, 3], "g"), **BY_G
    )
    settings = read_settings(table.design, hide_below=hide_below)

    def analyse(table):
        rates = next(settings.rates(table))
        listed = tuple(rates.shares[rates.included, 0].tolist())
        return Careless(**vars(provenance_of(table, settings)), rates=listed)

    return CarelessReport._from_table(analyse, table, settings, "fairsect careless")


def test_a_new_analysis_of_a_table_withholds_without_a_word_about_it():
    assert careless(3, hide_below=0).rates == (0.5, 0.25, 1)
    assert careless(3, hide_below=5).rates == (0.5, 0.25)
    assert careless(3, hide_below=5).to_json() == careless(0, hide_below=5).to_json()
    assert careless(3, hide_below=5).withheld.keys == ()


@pytest.mark.parametrize(
    "output", ["to_text", "to_json", "to_html", "to_markdown", "to_csv", "to_metrics"]
)
def test_a_report_on_a_table_that_skipped_withholding_has_no_output(output):
    whole = careless(3, hide_below=0)
    unredacted = CarelessReport(**{f.name: getattr(whole, f.name) for f in fields(Careless)})
    with pytest.raises(TypeError, match="_from_table"):
        getattr(unredacted, output)()


@pytest.mark.parametrize("base", [Document, Shareable])
def test_any_other_report_that_says_nothing_about_withholding_cannot_be_made(base):
    class Silent(base):
        _outline = Outline([])

        def _heading(self, content):
            return "Title", "Subtitle"

        def _long_table(self):
            return LongTable({}, [])

    with pytest.raises(TypeError, match="_content"):
        Silent()
