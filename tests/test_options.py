"""One declaration gives an option its place in Python, on the command line and in a policy."""

import inspect
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from samples import GAP

import fairsect
from fairsect import FairsectError

ROWS = {
    "sex": list("FFFFMMMM"),
    "age": [20, 20, 50, 50] * 2,
    "s": [0.9, 0.8, 0.7, 0.1, 0.9, 0.3, 0.2, 0.1],
}
COLUMNS = {"sensitive": "sex", "score": "s", "threshold": 0.5}
RULE = {"metric": "selection_rate", "meta": GAP, "at_most": 0.6, "rationale": "Equal access."}
FUNCTIONS = ["audit", "search", "check", "tabulate", "advise"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_signature_and_the_docstring_have_every_flag(run, name):
    function = getattr(fairsect, name)
    parameters = inspect.signature(function).parameters
    flags = re.findall(r"^│ [* ]*--([a-z-]+)", run(name, "--help").out, flags=re.M)
    shared = {flag.replace("-", "_") for flag in flags} - {"all", "output"}
    assert {"sensitive", "keep_case", "sheet"} <= shared <= set(parameters)
    documented = function.__doc__.partition("Args:")[2].partition("Returns:")[0]
    assert re.findall(r"^    (\w+): \w", documented, flags=re.M) == list(parameters)


def test_the_signature_has_the_defaults():
    data, policy, *named = inspect.signature(fairsect.check).parameters.values()
    assert (data.name, policy.name) == ("data", "policy")
    assert {parameter.kind for parameter in named} == {inspect.Parameter.KEYWORD_ONLY}
    defaults = {parameter.name: parameter.default for parameter in named if parameter.default}
    assert defaults == {"min_size": 1, "confidence": 0.95, "uncertainty": "auto", "subsets": "auto"}


@pytest.mark.parametrize(
    ("option", "value", "in_problem", "in_hint"),
    [
        ("min_size", -1, ["`min_size`", "-1"], ["whole number", "0"]),
        ("min_size", 1.5, ["`min_size`", "1.5"], []),
        ("seed", True, ["`seed`", "True"], []),
        ("seed", None, ["`seed`", "None"], []),
        ("keep_case", "false", ["`keep_case`", "'false'"], ["true", "false"]),
        ("keep_case", np.ones(2), ["`keep_case`", "array"], []),
        ("uncertainty", "wide", ["`uncertainty`", "'wide'"], ["'auto'", "'exact'", "'none'"]),
        ("subsets", ["all"], ["`subsets`", "['all']"], []),
        ("decimal", ";", ["`decimal`", "';'"], ["'.'", "','"]),
        ("threshold", [0.5, np.inf], ["`threshold`", "inf"], ["finite"]),
        ("label", ["a", "b"], ["`label`", "one column"], []),
        ("min_sise", 1, ["'min_sise'"], ["'min_size'"]),
    ],
)
def test_python_and_a_policy_refuse_alike(option, value, in_problem, in_hint):
    options = COLUMNS | {option: value}
    with pytest.raises(FairsectError) as from_python:
        fairsect.audit(ROWS, **options)
    with pytest.raises(FairsectError) as from_policy:
        fairsect.check(ROWS, options | {"rule": [RULE]})
    for error in (from_python.value, from_policy.value):
        assert all(part in error.problem for part in in_problem), error.problem
        assert all(part in error.hint for part in in_hint), error.hint


def test_an_error_on_the_command_line_names_the_flag(run):
    done = run("search absent.csv --sensitive sex --prediction p --depth 0")
    assert re.fullmatch(r"error: --depth .*\b0\b.*\nhint: .*\b1\b.*\n", done.err)


def odd_forms():
    """Return valid options in unusual forms: generators, tuples and NumPy values."""
    return {
        "sensitive": (name for name in np.array(["sex", "age"])),
        "score": ("s",),
        "threshold": np.array([0.5], np.float32),
        "bin": {"age": iter([np.int64(30)])},
        "reference": {"sex": "M", "age": "<30"},
        "adverse": np.True_,
        "min_size": np.int64(2),
        "label": None,
        "soft": None,
        "uncertainty": np.str_("exact"),
    }


def test_generators_and_numpy_values(run, write):
    lines = [ROWS, *zip(*ROWS.values(), strict=True)]
    path = write("".join(",".join(map(str, line)) + "\n" for line in lines))
    report = fairsect.audit(data=path, **odd_forms())
    assert [subgroup.value for subgroup in report.results[0].subgroups] == [1, 0.5, 0.5, 0]
    assert run(shlex.split(report.command)[1:], "--json -").json == report.to_dict()
    as_arguments = fairsect.check(path, {"rule": [RULE]}, **odd_forms())
    in_policy = fairsect.check(path, odd_forms() | {"rule": [RULE]})
    assert as_arguments.policy == in_policy.policy
    assert (as_arguments.policy["sensitive"], as_arguments.policy["bin"]) == (
        ["sex", "age"],
        {"age": [30]},
    )


def test_only_the_options_given_override_the_policy():
    policy = COLUMNS | {"min_size": 5, "adverse": True, "rule": [RULE]}
    kept, replaced = fairsect.check(ROWS, policy), fairsect.check(ROWS, policy, min_size=1)
    assert (kept.min_size, kept.adverse) == (5, True)
    assert (replaced.min_size, replaced.adverse) == (1, True)
    assert replaced.command.endswith("--min-size 1 --policy YOUR-POLICY.toml")


def test_what_a_table_records():
    intake = fairsect.tabulate(ROWS, **COLUMNS, where=["sex != X", "age>1"], decimal=".").intake
    assert " ".join(intake.options) == (
        "label prediction score threshold select soft positive label_positive multiclass weight "
        "count cluster keep_case where unknown map"
    )
    assert intake.options["where"] == ("age>1", "sex!=X")
    assert intake.must_agree == ("label", "weight", "where", "unknown", "map")


def test_help_loads_no_heavy_library():
    program = """
import sys
from fairsect.cli import main
main(["audit", "--help"])
print(*{"numpy", "pydantic", "pydantic_core"} & set(sys.modules), end="", file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
