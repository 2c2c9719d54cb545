# SPDX-License-Identifier: BSD-2-Clause
"""Whole jobs with and without smr run: an empty one, and one beside busy processes."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import mpis

Measure = Callable[[list[str], dict[str, str]], float]


def elapsed_ns(command: list[str], env: dict[str, str]) -> float:
    start = time.monotonic_ns()
    mpis.output_of(command, env)
    return time.monotonic_ns() - start


@contextmanager
def busy_cores() -> Iterator[None]:
    loop = ["sh", "-c", "while :; do :; done"]
    cpus = sorted(os.sched_getaffinity(0))
    loops = [subprocess.Popen(["taskset", "-c", str(cpu), *loop]) for cpu in cpus]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()


def round_trips_per_s(command: list[str], env: dict[str, str]) -> float:
    with busy_cores():
        lines = mpis.output_of([*command, "round-trips"], env).stdout.splitlines()
    return float(next(json.loads(x) for x in lines if x.startswith("{"))["round_trips_per_s"])


# A row's label, the test whose unit it has, and how it is measured.
ROWS: list[tuple[str, str, Measure]] = [
    ("empty job", "latency", elapsed_ns),
    ("round trips beside busy processes", "rate", round_trips_per_s),
]


def compare(smr: Path, mpi: mpis.Mpi, job: list[str], pairs: int) -> Iterator[dict[str, Any]]:
    env = mpis.transports(mpi)["smr"]
    over_smr = [str(smr), "run", *job]
    mpis.prove_smr(over_smr, env)
    for label, test, measure_one in ROWS:
        runs = [(measure_one(over_smr, env), measure_one(job, env)) for _ in range(pairs)]
        yield {
            "mpi": mpi.name,
            "label": label,
            "test": test,
            "value": median(ours for ours, _ in runs),
            "rival_value": median(theirs for _, theirs in runs),
            "ratio": median(ours / theirs for ours, theirs in runs),
        }


def measure(smr: Path, prefixes: list[str], pairs: int, work: Path) -> dict[str, Any]:
    everyone = mpis.find(prefixes)
    rows: list[dict[str, Any]] = []
    errors = []
    for mpi in everyone:
        try:
            rows += compare(smr, mpi, mpi.job(mpis.build(mpi, everyone, work)), pairs)
        except mpis.Failure as failure:
            errors.append(f"{mpi.name}: {failure}")
    return {"rows": rows, "errors": errors}
