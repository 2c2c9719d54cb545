# SPDX-License-Identifier: BSD-2-Clause
"""Times the steps of mpi_patterns.c under each MPI, over smr and over its rivals."""

import json
import re
from pathlib import Path
from statistics import median
from typing import Any

import mpis
import turns
from figures import PLACEMENTS, size_text
from turns import OURS, Figures, Turn

KIB, MIB = 1 << 10, 1 << 20
ROWS = [
    ("barrier", 0),
    *(("halo", size) for size in (2 * KIB, 32 * KIB, 512 * KIB, 8 * MIB)),
    *(("allreduce", size) for size in (8, 64 * KIB, 4 * MIB)),
    ("alltoall", 256 * KIB),
    ("put", 8),
    ("put", 256 * KIB),
    ("fetch-add", 8),
]
# One launch times all rows in about two seconds.
LAUNCH_LIMIT_S = 20


def label_of(test: str, size: int) -> str:
    return f"{test} {size_text(size)}" if size else test


LABELS = [label_of(*row) for row in ROWS]


def speedups(all_turns: list[Turn], label: str, ours: str, rival: str) -> list[float]:
    """One for each turn in which both transports ran this row with the same placement."""
    found = []
    for turn in all_turns:
        mine, theirs = turn.get(ours, {}), turn.get(rival, {})
        keys = {f"{label}, {placement}" for placement in PLACEMENTS} & mine.keys() & theirs.keys()
        if keys:
            found.append(median(theirs[key] / mine[key] for key in keys))
    return found


def has_pairs(all_turns: list[Turn], pairs: int) -> bool:
    running = all_turns[-1].keys()
    return all(
        len(speedups(all_turns, label, ours, rival)) >= pairs
        for label in LABELS
        for ours in running & OURS
        for rival in running - OURS
    )


def figures_of(output: str) -> Figures:
    """The nanoseconds of a step, under names such as "halo 2 KiB, near"."""
    rows = [json.loads(line) for line in output.splitlines() if line.startswith('{"test"')]
    if len(rows) != len(ROWS):
        raise mpis.Failure(f"mpi_bench printed {len(rows)} of {len(ROWS)} rows")
    return {
        f"{label_of(row['test'], row['size'])}, {placement}": row[placement]
        for row in rows
        for placement in PLACEMENTS
        if row[placement] is not None
    }


def contest_of(smr: Path, mpi: mpis.Mpi, program: Path) -> turns.Contest:
    job = [*mpi.job(program), *(f"{test}:{size}" for test, size in ROWS)]

    def run(transport: str, prefix: list[str], env: dict[str, str]) -> Figures:
        done = mpis.output_of([*prefix, *job], env, LAUNCH_LIMIT_S)
        turns.check_report(transport, done.stderr)
        if transport == "heap" and not re.search(r" heap +[1-9]\d* messages", done.stderr):
            raise mpis.Failure(f"no message came from the heap: {ascii(done.stderr[-400:])}")
        return figures_of(done.stdout)

    return turns.Contest(mpi.name, smr, turns.transports_of(smr, mpi), run)


def measure(smr: Path, prefixes: list[str], pairs: int, work: Path) -> dict[str, Any]:
    """A pair is lost when the cores move, so an MPI gets up to twice as many turns."""
    everyone = mpis.find(prefixes)
    measured: dict[str, list[Turn]] = {}
    errors = []
    for mpi in everyone:
        try:
            contest = contest_of(smr, mpi, mpis.build(mpi, everyone, work))
        except mpis.Failure as failure:
            errors.append(f"{mpi.name}: {failure}")
            continue
        for turn in contest.turns(2 * pairs):
            measured.setdefault(mpi.name, []).append(turn)
            if has_pairs(measured[mpi.name], pairs):
                break
        errors += contest.errors
    return {"turns": measured, "errors": errors}
