"""Files as people save them."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import audit, by_key, result, tallies

from fairsect import FairsectError

CLEAN = "g,y,s\na,1,0.9\na,0,0.25\nb,1,0.5\nb,1,0.1\n"
OPTIONS = {"prediction": None, "score": "s", "threshold": 0.5}

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Decisions, by group; 2024\n\n" + CLEAN,
    "padded title": '"Report on g\nand y",,\n,,\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n" + CLEAN.replace("\nb", "\n\n,,\n  \n,\nb") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "padded header": CLEAN.replace("s\n", "s,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("g,y,s", "G,Y,S"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "labels as floats": CLEAN.replace(",1,", ",1.0,"),
    "labels as words": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.split())),
    "commas in another column": "".join(
        line.replace(",", "\t") + ("\tw,x,y,z,z,z\n" if i else "\tnote\n")
        for i, line in enumerate(CLEAN.split())
    ),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_same_result_as_the_clean_file(write, content):
    report = audit(write(content), **OPTIONS)
    assert (report.rows.read, report.rows.used) == (4, 4)
    assert tallies(result(report, "true_positive_rate")) == {"a": (1, 1), "b": (1, 2)}
    assert tallies(result(report, "false_positive_rate")) == {"a": (0, 1), "b": (0, 0)}


def test_lines_above_the_header_are_reported(write):
    assert audit(write("b,1,0.3\n\n" + CLEAN), **OPTIONS).notes == (
        "Skipped 1 line above a header.",
    )


def test_odd_text_is_a_value(write):
    path = write('g,p\n#1,1\n"x, ""y""\nz",0\n\'q,1\n5" disk,0\n')
    assert by_key(result(audit(path, label=None))) == {
        "#1": 1,
        'x, "y"\nz': 0,
        "'q": 1,
        '5" disk': 0,
    }


def test_an_odd_value_far_down_is_seen(write):
    path = write("g,p\n" + "a,1\nb,0\n" * 50_000 + "a,0.5\n")
    with pytest.raises(FairsectError, match=r"'0\.5'"):
        audit(path, label=None)


@pytest.mark.parametrize("name", ["it's [1]*?.csv", "g=z/data.csv", "данные.txt", "a.csv.gz"])
def test_a_file_name_stays_a_name(write, name):
    write("g,p\nother,1\n", "it's 1ab.csv")
    assert by_key(result(audit(write("g,p\na,1\n", name), label=None))) == {"a": 1}


def test_parquet_with_nested_columns(tmp_path):
    nested = [{"g": "x", "tags": ["u"]}, {"g": "y", "tags": []}]
    pq.write_table(pa.table({"info": nested, "g": ["a", "b"], "p": [True, False]}), tmp_path / "d")
    assert by_key(result(audit(tmp_path / "d", label=None))) == {"a": 1, "b": 0}
    with pytest.raises(FairsectError, match="holds lists or records"):
        audit(tmp_path / "d", label=None, sensitive="info")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n,,\n", "is empty"),
        ("g,y,s\n", "is empty: it has no rows"),
        ("g,y,s\n,,\n", "is empty: it has no rows"),
        ("g,y,s\na,1,1\nb,1,1,9\nb,1,1,9\nb,1,1,9\n", "line 3 .* more than the header's 3 cells"),
        (CLEAN + "b,1\n", "line 6 .* fewer than the header's 3 cells"),
        (CLEAN + '"b,1,1\nb,1,1\n', "line 6 .* quotation mark"),
        ('g,y,s\na,1,"1,000"\n', "not a number, such as '1,000'"),
        ("g;y;s\na;1;0,5\na;1;1.000\n", "not a number, such as '1.000'"),
        ("g,y,s\na,1,50%\n", "not a number, such as '50%'"),
        ("g,y,s\na,,1\nb,NA,1\n", "nobody is left to audit"),
        (CLEAN.split("\n", 1)[1], "has no column 'g'"),
        ('g,y,s,z\na,1,1,"hi\nb,1,1,bye"\nb,0,0,\n', "what look like whole rows"),
        ('g\ty\ts\n"a\t1\t1\nb\t1\t1\nb"\t0\t0\n', "what look like whole rows"),
        (CLEAN + CLEAN, "repeats its header"),
        ("g;y;s\na;1;500\na;1;1.000\n", "not a number, such as '1.000'"),
        (b"PAR1 cut short", "cannot be read"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not"),
        (CLEAN.replace("a", "é").encode("cp1252"), "line 2 .* not UTF-8"),
        (CLEAN.replace("\nb", "\r\nb"), "mixes different line ends"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(write, content, message):
    with pytest.raises(FairsectError, match=message):
        audit(write(content), **OPTIONS)


def test_paths_that_are_not_files_to_read(write, tmp_path):
    with pytest.raises(FairsectError, match="does not exist"):
        audit(tmp_path / "absent.csv")
    with pytest.raises(FairsectError, match="given twice"):
        audit([write(CLEAN), tmp_path / "." / "data.csv"], **OPTIONS)
