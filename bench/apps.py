# SPDX-License-Identifier: BSD-2-Clause
"""Times hpcc and LAMMPS as whole jobs of two ranks, with and without smr run."""

import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpis
import turns
from turns import Figures, Turn

WHOLE_JOB = "whole job"
JOB_LIMIT_S = 30

# hpcc reads one value from each line, by position, after two lines of title.
HPCC_INPUT = [
    *("smr's benchmark", "", "HPL.out", "8"),
    *("1", "{order}", "1", "80"),  # one matrix, and one block size
    *("0", "1", "1", "2"),  # row-major, on one grid of 1 by 2
    "16.0",  # the greatest residual that passes
    *("1", "2", "1", "4", "1", "2", "1", "1"),  # how a panel is factored
    *("1", "1", "1", "1", "2", "64"),  # broadcast, look-ahead and swapping
    *("0", "0", "1", "8"),  # transposition, equilibration and alignment
    *("", "0", "0", "0", "0"),  # no further sizes for PTRANS
]
HPCC_ORDER = 2000
# Our name for a figure, hpcc's, and whether it is a rate rather than a time.
HPCC_FIGURES = [
    ("HPL", "HPL_Tflops", True),
    ("PTRANS", "PTRANS_GBs", True),
    ("RandomAccess", "MPIRandomAccess_GUPs", True),
    ("FFT", "MPIFFT_Gflops", True),
    ("ring latency", "RandomlyOrderedRingLatency_usec", False),
    ("ring bandwidth", "RandomlyOrderedRingBandwidth_GBytes", True),
]
# A Lennard-Jones liquid, with four atoms to each cell of the cube.
LAMMPS_INPUT = """\
units lj
lattice fcc 0.8442
region cube block 0 {cells} 0 {cells} 0 {cells}
create_box 1 cube
create_atoms 1 box
mass 1 1
velocity all create 1.5 1 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
neigh_modify every 20 delay 0 check no
fix move all nve
thermo_style custom step pe ke press
thermo_modify format float %.12g
run {steps}
"""


@dataclass
class App:
    title: str
    command: list[str]
    input_name: str
    input_text: str
    # Gives figures that are proportional to time, and a result that every run must share.
    read: Callable[[Path, str], tuple[Figures, str]]


def read_hpcc(directory: Path, _: str) -> tuple[Figures, str]:
    output = directory / "hpccoutf.txt"
    text = output.read_text(errors="replace") if output.exists() else ""
    output.unlink(missing_ok=True)  # the next run would append to it
    summary = dict(re.findall(r"^(\w+)=(\S+)$", text, re.MULTILINE))
    if summary.get("Success") != "1":
        raise mpis.Failure(f"hpcc did not pass its own checks: {ascii(text[-400:])}")
    figures = {
        name: 1 / value if is_rate else value
        for name, key, is_rate in HPCC_FIGURES
        if (value := float(summary.get(key, 0))) > 0
    }
    return figures, f"residual {summary.get('HPL_RnormI')}"


def read_lammps(_: Path, output: str) -> tuple[Figures, str]:
    if not (found := re.search(r"^(.*)\nLoop time of (\S+) on 2 procs", output, re.MULTILINE)):
        raise mpis.Failure(f"LAMMPS did not finish on two ranks: {ascii(output[-400:])}")
    return {"time steps": float(found[2])}, " ".join(found[1].split())


def lammps(cells: int, steps: int) -> App:
    command = ["lmp", "-log", "none", "-nocite", "-in", "in.liquid"]
    text = LAMMPS_INPUT.format(cells=cells, steps=steps)
    return App(f"LAMMPS, {4 * cells**3:,} atoms", command, "in.liquid", text, read_lammps)


def hpcc() -> App:
    text = "\n".join([*HPCC_INPUT, ""]).format(order=HPCC_ORDER)
    return App("hpcc", ["hpcc"], "hpccinf.txt", text, read_hpcc)


APPS = [hpcc(), lammps(cells=4, steps=24000), lammps(cells=20, steps=200)]


def contest_of(smr: Path, mpi: mpis.Mpi, app: App, directory: Path) -> turns.Contest:
    directory.mkdir(exist_ok=True)
    (directory / app.input_name).write_text(app.input_text)
    job = [*mpi.launch("core"), "-wdir", str(directory), *app.command]
    results: set[str] = set()

    def run(transport: str, prefix: list[str], env: dict[str, str]) -> Figures:
        start = time.monotonic_ns()
        done = mpis.output_of([*prefix, *job], env | {"OMP_NUM_THREADS": "1"}, JOB_LIMIT_S)
        elapsed = time.monotonic_ns() - start
        figures, result = app.read(directory, done.stdout)
        turns.check_report(transport, done.stderr)
        if results - {result}:
            raise mpis.Failure(f"its result is {result!a}, but earlier runs gave {min(results)!a}")
        results.add(result)
        return {WHOLE_JOB: elapsed} | figures

    transports = turns.transports_of(smr, mpi)
    transports.pop("UCX", None)
    return turns.Contest(app.title, smr, transports, run)


def measure(smr: Path, _: list[str], pairs: int, work: Path) -> dict[str, Any]:
    """The programs on PATH run under the MPI on PATH, for which they were built."""
    if not (launcher := shutil.which("mpiexec")):
        raise mpis.Failure("found no mpiexec on PATH; install the MPI of hpcc and LAMMPS")
    mpi = mpis.identify(Path(launcher))
    measured: dict[str, list[Turn]] = {}
    errors = []
    for app in APPS:
        if not shutil.which(app.command[0]):
            errors.append(f"{app.title}: found no {app.command[0]} on PATH; install it")
            continue
        contest = contest_of(smr, mpi, app, work / "apps")
        for turn in contest.turns(pairs):
            measured.setdefault(app.title, []).append(turn)
        errors += contest.errors
    return {"mpi": mpi.name, "turns": measured, "errors": errors}
