"""--map and --unknown: each is compared with rows that were renamed beforehand."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from notes import mentions
from samples import GAP, by_key, result, tallies

import fairsect
from fairsect import FairsectError

# As in HMDA, 3 is a sex that was not given, and the race Black.
NAMES = {"sex": {1: "Male", 2: "Female"}, "race": {3: "Black", 5: "White", 2: "Other", 1: "Other"}}
CODES = {"map": NAMES, "unknown": {"sex": 3}}
COLUMNS = {"sensitive": ["sex", "race"], "prediction": "p"}


def coded_rows(size=400):
    rng = np.random.default_rng(0)
    person = rng.integers(0, 120, size)
    return pd.DataFrame(
        {
            "id": person,
            "sex": 1 + person % 3,
            "race": np.array([1, 2, 3, 5])[person % 4],
            "site": rng.integers(1, 4, size),
            "age": rng.choice([20, 40, 70, 999], size),
            "y": rng.integers(0, 2, size),
            "s": rng.random(size),
            "p": rng.integers(0, 2, size),
        }
    )


CODED = coded_rows()
NAMED = CODED.assign(sex=CODED.sex.map(NAMES["sex"]), race=CODED.race.map(NAMES["race"]))


def audit(data, **options):
    return fairsect.audit(data, **({"meta": GAP, "uncertainty": "none"} | options))


def test_the_command_line_python_and_a_policy_agree(run, write):
    path = write(CODED.to_csv(index=False))
    expected = NAMED.fillna("").groupby(["sex", "race"]).p.agg(["sum", "size"])
    expected = {(sex or None, race): tuple(sums) for (sex, race), sums in expected.iterrows()}
    report = audit(path, **COLUMNS, **CODES, reference={"sex": "Male", "race": "White"})
    assert tallies(result(report)) == expected
    assert mentions(report.notes, "'sex'", "'1' to 'Male'", "'2' to 'Female'")

    again = run(shlex.split(report.command)[1:], "--json -").json
    assert again["results"] == json.loads(report.to_json())["results"]
    assert "renamed '1' to 'Male'" in run(shlex.split(report.command)[1:]).words

    policy = write(
        'sensitive = ["sex", "race"]\nprediction = "p"\nunknown = ["sex=3"]\n'
        '[map]\nsex = { 1 = "Male", 2 = "Female" }\n'
        'race = { 1 = "Other", 2 = "Other", 3 = "Black", 5 = "White" }\n'
        f'[[rule]]\nmetric = "selection_rate"\nmeta = "{GAP}"\nat_most = 0.9\nrationale = "."\n',
        "policy.toml",
    )
    assert tallies(result(fairsect.check(path, policy))) == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster": "id"},
        {"control": "site", "cluster": "id"},
        {"bin": "age=30", "control": "age"},
    ],
    ids=str,
)
def test_rows_and_saved_tables_give_the_table_of_the_named_rows(options, tmp_path):
    expected = fairsect.tabulate(NAMED, **COLUMNS, **options)
    from_rows = fairsect.tabulate(CODED, **COLUMNS, **CODES, **options)
    fairsect.save_table(fairsect.tabulate(CODED, **COLUMNS, **options), tmp_path / "coded.json")
    fairsect.save_table(from_rows, tmp_path / "named.json")
    assert from_rows == expected
    assert fairsect.tabulate(tmp_path / "coded.json", **CODES) == expected
    assert fairsect.tabulate(tmp_path / "named.json", **CODES) == expected
    assert fairsect.tabulate(tmp_path / "named.json", sensitive="race", prediction="p") == (
        expected.roll_up("race")
    )


def test_a_control_that_varies_within_clusters():
    options = {"sensitive": "sex", "control": "site", "prediction": "p", "cluster": "id"}
    saved = fairsect.tabulate(CODED, **options)
    swapped, joined = {1: 3, 3: 1}, {1: 3}
    for names in (swapped, joined):
        expected = fairsect.tabulate(CODED.assign(site=CODED.site.replace(names)), **options)
        assert fairsect.tabulate(CODED, **options, map={"site": names}) == expected
        if names is swapped:
            assert fairsect.tabulate(saved, map={"site": names}) == expected
    with pytest.raises(FairsectError, match="clusters span subgroups of 'site'"):
        fairsect.tabulate(saved, map={"site": joined})


def test_a_metric_of_the_rows():
    options = {"sensitive": ["sex", "race"], "label": "y", "score": "s", "metric": "auc"}
    [found], [expected] = audit(CODED, **options, **CODES).results, audit(NAMED, **options).results
    assert by_key(found) == by_key(expected)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("race=Other", NAMED.race == "Other"),
        ("race!=other", NAMED.race != "Other"),
        ("race=2", CODED.race == 2),
        ("sex!=", NAMED.sex.notna()),
    ],
    ids=["new name", "not a new name", "old name", "known"],
)
def test_where_takes_either_name(where, kept):
    table = fairsect.tabulate(CODED, **COLUMNS, **CODES, where=where)
    assert table == fairsect.tabulate(NAMED[kept], **COLUMNS)


def test_bands_are_renamed_and_unknown_numbers_stay_out_of_them():
    options = {"sensitive": "age", "prediction": "p", "bin": "age=30,65"}
    names = ["age:<30=Young", "age:>=65=Senior", "age:30 to <65=>=30"]
    sizes = by_key(result(audit(CODED, **options, map=names, unknown="age=999")), "denominator")
    bands = {20: "Young", 40: ">=30", 70: "Senior", 999: None}
    assert sizes == {bands[age]: rows for age, rows in CODED.age.value_counts().items()}
    with pytest.raises(FairsectError, match="out of the bands of 'age'"):
        audit(CODED, **options, map="age:999=Refused")


def test_names_and_values_may_hold_the_separators():
    rows = {"Q1: slot": ["9:30", "1=am", "<NA>", "<=50K", "male"], "p": [1] * 5}
    names = ["q1: slot:9:30=Male", "Q1: slot:1=am=Male", "Q1: slot:<NA>=Declined"]
    table = fairsect.tabulate(
        rows, sensitive="Q1: slot", prediction="p", map=names, unknown=["<=50K", "declined"]
    )
    assert (table.subgroups.keys, table.people.tolist()) == ((("Male",), (None,)), [3, 2])


@pytest.mark.parametrize(
    "options",
    [{}, {"where": "sex!="}, {"sensitive": "race", "control": "sex"}, {"bin": "sex=2"}],
    ids=str,
)
def test_a_bare_number_in_several_attributes_is_refused(options):
    with pytest.raises(FairsectError, match="is a value of several attributes"):
        audit(CODED, **COLUMNS | options, unknown=3)


def test_a_bare_number_in_one_attribute_and_a_word_in_several_are_missing():
    saved = fairsect.tabulate(CODED, **COLUMNS)
    with pytest.raises(FairsectError, match="is a value of several attributes"):
        audit(saved, unknown=3)
    assert set(by_key(result(audit(saved, sensitive="sex", unknown=3)))) == {"1", "2", None}
    without_five = CODED.assign(race=CODED.race.where(CODED.race != 5))
    assert fairsect.tabulate(saved, unknown=5) == fairsect.tabulate(without_five, **COLUMNS)
    worded = CODED.astype({"sex": str, "race": str}).replace("3", "Declined")
    table = fairsect.tabulate(worded, **COLUMNS, unknown="Declined")
    assert table == fairsect.tabulate(worded.replace("Declined", None), **COLUMNS)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"map": "sx:1=Male"}, "names 'sx', which is not an attribute"),
        ({"map": {"p": {1: "yes"}}}, "names 'p', which is not an attribute"),
        ({"unknown": "site=3"}, "names 'site', which is not an attribute"),
        ({"unknown": {"sx": 3}}, "names 'sx', which is not an attribute"),
        ({"map": "sex=Male"}, "cannot take 'sex=Male'"),
        ({"map": {"1": "Male"}}, "cannot take 'Male'"),
        ({"map": {"sex": {1: "a=b"}}}, "cannot rename"),
        ({"map": "sex:=Male"}, "names no value"),
        ({"map": ["sex:1=Male", "sex:1.0=Female"]}, "give one value two names"),
    ],
    ids=str,
)
def test_what_cannot_be_obeyed_is_refused(options, problem):
    for data in (CODED, fairsect.tabulate(CODED, **COLUMNS)):
        with pytest.raises(FairsectError, match=problem):
            audit(data, **COLUMNS, **options)


def test_a_value_that_no_row_has_is_noted():
    notes = audit(CODED, **COLUMNS, map="sex:5=Other", unknown="race=9").notes
    assert mentions(notes, "--map", "'sex:5=Other'", "none", "400 rows")
    assert mentions(notes, "--unknown", "'race=9'", "none", "400 rows")
    assert not any("renamed" in note for note in notes)


def test_tables_add_only_under_the_same_names():
    first, second = (fairsect.tabulate(r, **COLUMNS, **CODES) for r in (CODED[:150], CODED[150:]))
    assert first + second == fairsect.tabulate(NAMED, **COLUMNS)
    with pytest.raises(FairsectError, match="do not match: map"):
        first + fairsect.tabulate(CODED, **COLUMNS, unknown="sex=3")


@pytest.mark.parametrize(
    ("saved_with", "asked"),
    [
        ({"map": "sex:1=Male"}, {"map": "sex:1=Men"}),
        ({"map": "sex:3=Other"}, {"unknown": "sex=3"}),
        ({"map": "sex:1=2"}, {"map": ["sex:1=2", "sex:2=1"]}),
        ({"unknown": "Declined"}, {"map": "sex:3=Declined"}),
    ],
    ids=str,
)
def test_a_saved_table_refuses_what_its_own_renaming_rules_out(saved_with, asked):
    with pytest.raises(FairsectError, match="too late"):
        audit(fairsect.tabulate(CODED, **COLUMNS, **saved_with), **asked)


def test_a_table_of_before_map_with_a_bare_number_opens_and_adds(tmp_path):
    rows = CODED[CODED.race != 3]
    fairsect.save_table(fairsect.tabulate(rows, **COLUMNS, unknown=3), path := tmp_path / "old")
    content = json.loads(path.read_text())
    del content["intake"]["options"]["map"]
    content["intake"]["must_agree"].remove("map")
    path.write_text(json.dumps(content))
    both = fairsect.load_table(path) + fairsect.tabulate(rows[:50], **COLUMNS, unknown=3)
    assert both == fairsect.tabulate(pd.concat([rows, rows[:50]]), **COLUMNS, unknown="sex=3")
    notes = audit(both, unknown="sex=3").notes
    assert mentions(notes, "--unknown", "'3'", "only", "'sex'")
    assert not any("matched none" in note for note in notes)
