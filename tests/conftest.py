import gc
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from fairsect.cli import main


def pytest_addoption(parser):
    parser.addoption(
        "--update-snapshots", action="store_true", help="rewrite the files in tests/snapshots"
    )


def pytest_make_parametrize_id(val, argname):
    """Workers must collect the same IDs, and bytes may hold the time, as gzip's and zip's do."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_finish():
    """Or each full collection of garbage would walk through all that has been imported."""
    gc.freeze()


@pytest.fixture(scope="session")
def data_folder():
    """The public data's raw rows, which are not in the repository."""
    folder = os.environ.get("FAIRSECT_DATA")
    if not folder:
        pytest.skip("FAIRSECT_DATA does not name a folder with the Adult and COMPAS files")
    return Path(folder)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A real Spark, in local mode. CI must have Java, and elsewhere its absence is a skip."""
    if not (shutil.which("java") or os.environ.get("JAVA_HOME") or os.environ.get("CI")):
        pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        # A short-lived JVM gains nothing from its optimising compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self.out, parse_constant=refuse)

    @property
    def words(self):
        """The output without its line breaks."""
        return " ".join(self.out.split())


@pytest.fixture
def run(capsys, monkeypatch):
    """Run the command line. Text arguments are split at spaces; paths and lists stay whole."""
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        words = []
        for each in arguments:
            words += (
                each.split() if isinstance(each, str) else each if type(each) is list else [each]
            )
        status = main([str(word) for word in words])
        return Run(status, *capsys.readouterr())

    return run


@pytest.fixture
def without_charts(monkeypatch):
    """Leave the charts out of a page, for tests of its words. They take nearly all the time."""
    monkeypatch.setattr("fairsect.render.canvas.as_svg", lambda draw, name: "")
