"""Files as people save them."""

import datetime
import gzip
import io
import os
import signal
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from notes import mentions
from samples import audit, by_key, result, tallies

from fairsect import FairsectError
from fairsect.sources import grouping
from fairsect.sources.files import delimited, formats, reader, text

CLEAN = "g,y,s\na,1,0.9\na,0,0.25\nb,1,0.5\nb,1,0.1\n"
OPTIONS = {"prediction": None, "score": "s", "threshold": 0.5}

JSON_LINES = """{"g": "a", "y": 1, "s": 0.9}
{"s": "0.25", "g": "a", "y": false, "more": {"g": [1]}}
{"g": "b", "y": true, "s": 0.5}
{"g": "b", "y": 1.0, "s": 1e-1}
"""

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
    "mixed line ends": CLEAN.replace("\nb", "\r\nb"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "JSON Lines": JSON_LINES,
    "JSON Lines with a mark and blank lines": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "gzip of JSON Lines": gzip.compress(JSON_LINES.encode()),
    "JSON Lines in UTF-16": JSON_LINES.encode("utf-16"),
    "JSON keys in two cases": JSON_LINES.replace(
        '{"g": "b"', '{"G": 1, "": 2, "ID": 3, "id": 4, "g": "b"'
    ),
    "JSON array": "[\n" + JSON_LINES.strip().replace("\n", ",\n") + "\n]",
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
    [note] = audit(write("b,1,0.3\n\n" + CLEAN), **OPTIONS).notes
    assert mentions([note], "1 line")


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
def test_other_encodings(write, encoding, shown, padding):
    content = "g,p\r\n" + "a,1\r\n" * padding + "Ñandú – €,1\r\nMüller,0\r\n"
    report = audit(write(content.encode(encoding)), label=None)
    assert {"Ñandú – €": 1, "Müller": 0}.items() <= by_key(result(report)).items()
    [note] = report.notes
    assert mentions([note], shown)


def test_a_header_in_windows_1252(write):
    path = write("género;p\na;1\n".encode("cp1252"))
    assert by_key(result(audit(path, sensitive="género", label=None))) == {"a": 1}


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize("stray_first", [False, True])
def test_one_stray_byte_in_utf_8_is_refused_with_its_line(write, stray_first, padding, end):
    first, last = ["Métis,1".encode(), b"caf\xe9,0"][:: -1 if stray_first else 1]
    path = write(b"g,p\n" + first + b"\n" + (b"a,1" + end) * padding + last + end)
    with pytest.raises(FairsectError, match=f"line {2 if stray_first else padding + 3:,} of .*"):
        audit(path, label=None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("block", [6, 8, 10, 1 << 18])
def test_valid_text_is_never_taken_for_windows_1252(write, monkeypatch, encoding, block):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block)
    for value in ("°", "男🙂"):
        path = write(f"g,p\r\n{value},1\r\n".encode(encoding))
        assert by_key(result(audit(path, label=None))) == {value: 1}


def test_a_json_key_that_is_first_seen_far_down(write, monkeypatch):
    monkeypatch.setattr(formats, "SAMPLED_ROWS", 2)
    path = write('{"p": 1}\n' * 3 + '{"p": 0, "g": "a"}\n')
    assert tallies(result(audit(path, label=None))) == {"a": (0, 1), None: (3, 3)}


def test_json_keys_that_differ_only_in_case(write):
    path = write('{"ID": "a", "id": "b", "p": 1}\n')
    assert by_key(result(audit(path, sensitive="ID", label=None))) == {"a": 1}
    assert by_key(result(audit(path, sensitive="id", label=None))) == {"b": 1}
    with pytest.raises(FairsectError, match="'ID' and 'id', which differ only in letter case"):
        audit(path, sensitive="Id", label=None)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no file without a name")
def test_a_killed_process_leaves_no_rows_behind(tmp_path):
    command = [sys.executable, "-m", "fairsect", "audit", "-", "--sensitive", "g", "--label", "p"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
        # This is more than a pipe holds, so it returns only once the rows are being copied.
        process.stdin.write(b"g,p\n" + b"a,1\n" * 500_000)
        process.stdin.flush()
        process.kill()
    assert list(tmp_path.iterdir()) == []


def test_copies_are_read_from_several_threads(write):
    paths = [write(f"g,p\né{i},1\n".encode("cp1252"), f"{i}.csv") for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda path: by_key(result(audit(path, label=None))), paths)
    assert list(found) == [{f"é{i}": 1} for i in range(4)]


def test_ctrl_c_during_a_scan_is_a_keyboard_interrupt(write, monkeypatch, request):
    # A shell starts a background job with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def endless(source, query):
        for _ in range(3):  # Now and then a signal is lost, and a user would press it again.
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            source._connection.sql("SELECT sum(hash(range)) FROM range(1000000000)").fetchall()

    monkeypatch.setattr(delimited.DelimitedSource, "fetch", endless)
    with pytest.raises(KeyboardInterrupt):
        audit(write(CLEAN), weight="s", **OPTIONS)


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-16"))))
    report = run("audit - --sensitive g --score s --threshold 0.5 --json -").json
    assert [subgroup["value"] for subgroup in report["results"][0]["subgroups"]] == [0.5, 0.5]


def test_a_file_with_no_header(write):
    path = write("|1x3 Cross validator\n" + CLEAN.split("\n", 1)[1].replace(",", ", "))
    report = audit(path, columns="g, y, s", **OPTIONS)
    assert tallies(result(report, "true_positive_rate")) == {"a": (1, 1), "b": (1, 2)}
    [note] = report.notes
    assert mentions([note], "1 line")
    with pytest.raises(FairsectError, match="header"):
        audit(write(CLEAN), columns=["g", "y", "s"], **OPTIONS)
    with pytest.raises(FairsectError, match="3 cells in a row, and `columns` names 4"):
        audit(path, columns="g,y,s,z", **OPTIONS)


def test_adult_as_it_is_published(run, data_folder):
    names = "age,work,fnlwgt,edu,years,marital,job,role,race,sex,gain,loss,hours,country,income"
    paths = data_folder / "adult.data", data_folder / "adult.test"
    options = f"--columns {names} --sensitive sex --label income --positive >50K --positive >50K."
    report = run("audit", *paths, options, "--json -").json
    assert report["rows"]["used"] == 48_842
    assert report["results"][0]["overall"] == pytest.approx(
        0.2393, abs=5e-5
    )  # As adult.names says.


class TestWorkbooks:
    def workbook(self, path, **sheets):
        book = openpyxl.Workbook()
        book.active.append(["Read me: g and y are described here"])
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in [["Decisions"], [], [None, "G ", "p"], *([None, *row] for row in rows)]:
                sheet.append(row)
        book.save(path)
        return path

    def test_the_sheet_that_fits_is_found(self, tmp_path):
        path = self.workbook(tmp_path / "a.xlsx", data=[["01", True], [1, 0.0], [], ['x,"\ny', 1]])
        report = audit(path, label=None)
        assert by_key(result(report)) == {"01": 1, "1": 0, 'x,"\ny': 1}
        assert mentions(report.notes, "sheet", "'data'")

    def test_a_cell_merged_down_belongs_to_each_row(self, tmp_path):
        path = self.workbook(tmp_path / "a.xlsx", data=[["a", 1], [None, 0], [None, 1]])
        book = openpyxl.load_workbook(path)
        book["data"].merge_cells("B4:B5")
        book.save(path)
        assert tallies(result(audit(path, label=None))) == {"a": (1, 2), None: (1, 1)}

    def test_dates_truth_values_and_errors(self, tmp_path):
        moments = [datetime.datetime(2026, 3, 1), datetime.datetime(2026, 3, 1, 9, 30)]
        rows = [[moments[0], True], [moments[0].date(), False], [moments[1], 1], ["#N/A", 0]]
        path = self.workbook(tmp_path / "a.xlsx", data=[*rows, [moments[1], "#DIV/0!"]])
        assert tallies(result(audit(path, label=None))) == {
            "2026-03-01": (1, 2),
            "2026-03-01 09:30:00": (1, 1),
            None: (0, 1),
        }

    def test_a_stray_cell_is_refused_before_the_sheet_is_loaded(self, tmp_path):
        path = self.workbook(tmp_path / "a.xlsx", May=[["a", 1]], June=[["b", 0]])
        book = openpyxl.load_workbook(path)
        book["May"]["Z1048576"] = "x"
        book["June"]["XFD1048576"].number_format = "0.0"  # A format alone fills no cell.
        book.save(path)
        with pytest.raises(FairsectError, match=r"sheet 'May' .* stray cell .* Z1048576"):
            audit(path, label=None, sheet="May")
        assert by_key(result(audit(path, label=None, sheet="June"))) == {"b": 0}

    def test_open_document(self, tmp_path):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        row = f"<table:table-row>{cell}{cell}</table:table-row>"
        rows = row.format("g", "p") + row.format("a", 1)
        with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
        assert by_key(result(audit(tmp_path / "a.ods", label=None))) == {"a": 1}

    def test_two_that_fit_need_a_name(self, tmp_path):
        path = self.workbook(tmp_path / "a.xlsx", May=[["a", 1]], June=[["b", 0]])
        with pytest.raises(FairsectError, match=r"'May', 'June'\.\nhint: name one with `sheet`"):
            audit(path, label=None)
        assert by_key(result(audit(path, label=None, sheet="june"))) == {"b": 0}
        with pytest.raises(FairsectError, match="did you mean 'June'"):
            audit(path, label=None, sheet="Jun")


class TestFolders:
    @pytest.fixture
    def folder(self, tmp_path):
        frame = pd.DataFrame({"g": ["a/b", "a/b", "c", None], "h": list("xyxy"), "p": [1, 0, 1, 1]})
        frame.to_parquet(tmp_path / "out", partition_cols=["g"])
        frame[:0].drop(columns="g").to_parquet(tmp_path / "out" / "g=c" / "empty.parquet")
        (tmp_path / "out" / "_SUCCESS").touch()
        return tmp_path / "out"

    @pytest.mark.parametrize("pattern", ["", "*/*.parquet", "**", "g=*"])
    def test_partitions_are_columns(self, folder, pattern):
        assert tallies(result(audit(folder / pattern, label=None))) == {
            "a/b": (1, 2),
            "c": (1, 1),
            None: (1, 1),
        }

    def test_partitions_of_text_files(self, write, tmp_path):
        write("p\n1\n0\n", "g=20/a.csv")
        write("p\n1\n", "g=40/a.csv")
        assert by_key(result(audit(tmp_path, label=None, bin="g=30"))) == {"<30": 0.5, ">=30": 1}

    def test_what_is_refused(self, folder):
        with pytest.raises(FairsectError, match="does not exist"):
            audit(folder / "*.csv", label=None)
        (folder / "_delta_log").mkdir()
        with pytest.raises(FairsectError, match="Delta table"):
            audit(folder, label=None)


def test_an_id_column_is_refused_from_the_first_rows(write, monkeypatch):
    monkeypatch.setattr(reader, "LARGE_BYTES", 0)
    monkeypatch.setattr(grouping, "MAX_SUBGROUPS", 50)
    monkeypatch.setattr(grouping, "_group", None)  # The whole file is never grouped.
    with pytest.raises(FairsectError, match="column 'id' holds at least 100 values"):
        audit(
            write("g,id,p\n" + "".join(f"a,u{i},1\n" for i in range(100))),
            sensitive=["g", "id"],
            label=None,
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
        ('g,y,s\na,1,"1,000"\n', "(?s)'1,000'.*decimal="),
        ("g;y;s\na;1;0,5\na;1;1.000\n", "(?s)'1.000'.*decimal="),
        ("g,y,s\na,1,50%\n", "not a number, such as '50%'"),
        ("g,y,s\na,1,\nb,1,NA\n", "nobody is left to audit"),
        (CLEAN.split("\n", 1)[1], "(?s)has no column 'g'.*`columns`"),
        ('g,y,s,z\na,1,1,"hi\nb,1,1,bye"\nb,0,0,', "what look like whole rows"),
        ('g\ty\ts\n"a\t1\t1\nb\t1\t1\nb"\t0\t0\n', "what look like whole rows"),
        (CLEAN + CLEAN, "repeats its header"),
        ("g;y;s\na;1;500\na;1;1.000\n", "(?s)'1.000'.*decimal="),
        (CLEAN + "b\0,1,1\n", "line 6 holds a NUL byte"),
        (CLEAN.encode("utf-16-le"), "line 1 holds a NUL byte"),
        (CLEAN.encode("utf-16")[:-1], "not text in UTF-8, UTF-16 or Windows-1252|NUL"),
        (b"PAR1 cut short", "cannot be read"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is not"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        (JSON_LINES + '{"g": ', "cannot be read"),
        (b"PK\x03\x04 not a workbook", "not a workbook"),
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


def test_a_file_takes_hundreds_of_bins(tmp_path):
    path = tmp_path / "ages.csv"
    path.write_text("g,y,p\n0.5,1,1\n250,1,0\n499.5,1,1\n")
    [selection] = audit(path, bin={"g": range(500)}, metric="selection_rate").results
    rates = {group.key["g"]: group.value for group in selection.subgroups}
    assert rates == {"0 to <1": 1, "250 to <251": 0, ">=499": 1}
