"""An audit on a standalone Spark master with two worker processes, all on loopback.

python benchmarks/spark_cluster.py
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pyspark
from common import LEVELS, SENSITIVE, machine, seconds
from pyspark.sql import SparkSession

import fairsect

HOST, ROWS, WORKERS = "127.0.0.1", 20_000_000, 2
LAUNCHER = Path(pyspark.__file__).parent / "bin" / "spark-class"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def start(stack: ExitStack, role: str, *arguments: str) -> None:
    name = f"org.apache.spark.deploy.{role.lower()}.{role}"
    command = [LAUNCHER, name, "--host", HOST, "--webui-port", "0", *arguments]
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    )
    stack.callback(process.terminate)


def wait_until(ready, what: str) -> None:
    for _ in range(240):
        if ready():
            return
        time.sleep(0.5)
    raise TimeoutError(f"{what} did not start")


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def main() -> None:
    print(machine("pyspark"))
    os.environ.update(
        SPARK_LOCAL_IP=HOST,
        PYSPARK_PYTHON=sys.executable,
        SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
    )
    with ExitStack() as stack:
        folder, port = stack.enter_context(tempfile.TemporaryDirectory()), free_port()
        master = f"spark://{HOST}:{port}"
        start(stack, "Master", "--port", str(port))
        wait_until(lambda: listening(port), "the master")
        for worker in range(WORKERS):
            start(
                stack,
                "Worker",
                "--cores",
                "1",
                "--memory",
                "2g",
                "--work-dir",
                f"{folder}/{worker}",
                master,
            )
        settings = {
            "spark.driver.host": HOST,
            "spark.ui.enabled": False,
            "spark.ui.showConsoleProgress": False,
            "spark.sql.shuffle.partitions": 4,
        }
        spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
        stack.callback(spark.stop)
        tracker = spark.sparkContext._jsc.sc().statusTracker()
        wait_until(lambda: len(tracker.getExecutorInfos()) > WORKERS, "a worker")

        columns = [
            f"concat('{name} ', pmod(hash(id, '{name}'), {count})) AS {name}"
            for name, count in LEVELS.items()
        ]
        columns += [f"pmod(hash(id, '{name}'), 2) AS {name}" for name in "yp"]
        spark.range(ROWS, numPartitions=8).selectExpr(*columns).write.parquet(f"{folder}/rows")
        frame, options = (
            spark.read.parquet(f"{folder}/rows"),
            {"sensitive": SENSITIVE, "label": "y", "prediction": "p"},
        )
        same = fairsect.tabulate(frame, **options) == fairsect.tabulate(f"{folder}/rows", **options)
        ours = seconds(lambda: fairsect.audit(frame, uncertainty="none", **options), 3)
        bare = seconds(lambda: frame.groupBy(*SENSITIVE, "y", "p").count().collect(), 3)
        print(f"{ROWS:,} rows on {len(tracker.getExecutorInfos()) - 1} executors")
        print(f"  {ours:.1f} s, {ours / bare:.2f} times Spark's bare group-by")
        print(f"  the table equals DuckDB's of the same files: {same}")


if __name__ == "__main__":
    main()
