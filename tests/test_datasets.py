"""The loaders, against a folder and against a server on this machine."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pooch
import pytest

from fairsect import FairsectError, datasets

ROW = b"25, Private, 1, 11th, 7, Never-married, ?, Own-child, Black, Male, 0, 0, 40, ?, <=50K.\n"
CONTENT = b"|1x3 Cross validator\n" + ROW + b"\n"


def test_from_a_folder(data_folder):
    train, test = (datasets.load_adult(split, folder=data_folder) for split in ("train", "test"))
    assert (len(train), len(test), set(test.income)) == (32_561, 16_281, {">50K", "<=50K"})
    compas = datasets.load_compas(folder=data_folder)
    assert (len(compas), compas.filter(like="decile_score").shape[1]) == (7214, 1)


@pytest.mark.parametrize("split", ["train", "test"])
def test_the_checksums_are_those_of_the_original_files(data_folder, split):
    original = datasets._ORIGINALS[split]
    assert (
        hashlib.sha256((data_folder / original.names[0]).read_bytes()).hexdigest()
        == original.sha256
    )


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Every download goes to a local server, whose requests this lists."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if "adult" in self.path else 404)
            self.end_headers()
            self.wfile.write(CONTENT)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        home = f"http://127.0.0.1:{server.server_port}/"
        originals = {name: replace(file, home=home) for name, file in datasets._ORIGINALS.items()}
        originals["test"] = replace(originals["test"], sha256=hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setattr(datasets, "_ORIGINALS", originals)
        monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
        monkeypatch.delenv("FAIRSECT_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def test_a_file_is_downloaded_once(publisher, tmp_path):
    for folder in (None, tmp_path):
        frame = datasets.load_adult("test", folder=folder)
        assert frame[["race", "native_country", "income"]].values.tolist() == [
            ["Black", "?", "<=50K"]
        ]
    assert publisher == ["/adult.test"]


def test_a_wrong_checksum_is_refused_and_not_kept(publisher, tmp_path):
    with pytest.raises(FairsectError, match=r"adult\.data.*checksum"):
        datasets.load_adult("train")
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_failed_download_points_to_the_folder(publisher):
    with pytest.raises(FairsectError, match=r"hint:.*compas-scores-two-years\.csv.*FAIRSECT_DATA"):
        datasets.load_compas()


@pytest.mark.parametrize("content", [ROW, b"", b"<html>Not found</html>", b"\xff\xfe\0"])
def test_a_file_that_only_has_the_name(write, tmp_path, content):
    write(content, "adult.data"), write(content, "compas-scores-two-years.csv")
    for load in (datasets.load_adult, datasets.load_compas):
        with pytest.raises(FairsectError, match=r"published.*(32,561|7,214) rows"):
            load(folder=tmp_path)
