"""The command line on files: a large CSV against DuckDB's scan, peak memory, long tables and start-up.

    python benches/files.py [--gigabytes 2] [--data FOLDER]

Every figure is of a whole process, start-up included, and is the best of a few runs on a cached file.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

SLOPEWISE = [sys.executable, "-m", "slopewise"]

# In a process of its own, because a child's peak memory is never below its parent's.
WRITE_CSV = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv
random = np.random.default_rng(0)
names = ["y", *(f"x_{point}" for point in range(200))]
with open(sys.argv[1], "wb") as file:
    while file.tell() < float(sys.argv[2]) * 1e9:
        X = random.normal(size=(10_000, 200)).cumsum(axis=1)
        y = X @ np.sin(np.linspace(0, 6, 200)) / 200 + random.normal(size=len(X))
        table = pa.table([y.round(5), *X.round(5).T], names=names)
        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=file.tell() == 0))
"""
SCAN = """
import sys, duckdb
duckdb.sql("SET enable_progress_bar = false")
duckdb.read_csv(sys.argv[1]{}).aggregate("sum(columns(*))").fetchall()
"""
DECLARED = ", auto_detect=False, header=True, columns={f'c{i}': 'DOUBLE' for i in range(201)}"


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} s of CPU  {self.megabytes:5.0f} MB"


def measure(command: list) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e6)


def compare(commands: dict[str, list], repeats: int) -> list[Cost]:
    """Runs the commands in turn, so that a busy spell does not fall on one alone."""
    rounds = [[measure(command) for command in commands.values()] for _ in range(repeats)]
    best = [min(costs) for costs in zip(*rounds, strict=True)]
    for name, cost in zip(commands, best, strict=True):
        print(f"{name:36}{cost}")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, default=os.environ.get("SLOPEWISE_DATA"), help="holds beijing/")
    arguments = parser.parse_args()

    with TemporaryDirectory() as folder:
        wide = Path(folder) / "wide.csv"
        subprocess.run([sys.executable, "-c", WRITE_CSV, wide, str(arguments.gigabytes)], check=True)
        print(f"A CSV of {wide.stat().st_size / 1e9:.2f} GB, 201 columns")
        fit, detected, declared = compare(
            {
                "slopewise fit": [*SLOPEWISE, "fit", wide, "--response", "y", "-o", Path(folder) / "model"],
                "DuckDB scan": [sys.executable, "-c", SCAN.format(""), wide],
                "DuckDB scan, types declared": [sys.executable, "-c", SCAN.format(DECLARED), wide],
            },
            arguments.repeats,
        )
        print(f"fit / scan: {fit.seconds / detected.seconds:.2f}x (target 1.2x, in under 500 MB)")
        print(f"fit / scan with types declared: {fit.seconds / declared.seconds:.2f}x\n")

        others = {"slopewise --help": [*SLOPEWISE, "--help"]}
        if arguments.data:
            others["Beijing, with its report"] = [
                *[*SLOPEWISE, "fit", arguments.data / "beijing" / "*.csv", "--response", "PM2.5"],
                *["--curve", "O3", "--curve", "WSPM", "--by", "year,month,day,station", "--along", "hour"],
                *["--report", Path(folder) / "air.html"],
            ]
        compare(others, arguments.repeats)


if __name__ == "__main__":
    main()
