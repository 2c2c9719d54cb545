# SPDX-License-Identifier: BSD-2-Clause
"""Runs one MPI job over each transport in turn, and proves which one carried it."""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import mpis

# smr run and smr run --heap. Every other transport is a rival.
OURS = ("smr", "heap")
# Neighbours are compared, so that the cores have little time to move between them.
ORDER = ("UCX", "smr", "own", "heap")
FEWEST_MESSAGES = 100

# The figures of one run, by name.
Figures = dict[str, float]
# The figures of each transport in one turn.
Turn = dict[str, Figures]
# Is given the transport, the words that precede the job, and the variables.
Run = Callable[[str, list[str], dict[str, str]], Figures]


def prefix_of(smr: Path, transport: str) -> list[str]:
    if transport not in OURS:
        return []
    return [str(smr), "run", "--quiet", "--report", *(["--heap"] if transport == "heap" else [])]


def transports_of(smr: Path, mpi: mpis.Mpi) -> dict[str, dict[str, str]]:
    found = mpis.transports(mpi)
    if "--heap" in mpis.output_of([str(smr), "run", "--help"], {}).stdout:
        found["heap"] = found["smr"]
    return {name: found[name] for name in ORDER if name in found}


def check_report(transport: str, report: str) -> None:
    """smr run starts a job that cannot use smr all the same, so each run must show that it did."""
    carried = re.search(r"smr carried (\d+) messages", report)
    if transport in OURS and (not carried or int(carried[1]) < FEWEST_MESSAGES):
        raise mpis.Failure(f"the job's messages did not go through smr: {ascii(report[-400:])}")


@dataclass
class Contest:
    """A job and its transports. A transport that fails is left out from then on."""

    title: str
    smr: Path
    transports: dict[str, dict[str, str]]
    run: Run
    errors: list[str] = field(default_factory=list)

    def turns(self, most: int) -> Iterator[Turn]:
        """Every second turn runs backwards, so that no transport always comes first."""
        remaining = dict(self.transports)
        for number in range(most):
            print(f"{self.title}: turn {number + 1}", file=sys.stderr)
            turn: Turn = {}
            for transport, env in list(remaining.items())[:: -1 if number % 2 else 1]:
                try:
                    turn[transport] = self.run(transport, prefix_of(self.smr, transport), env)
                except mpis.Failure as failure:
                    self.errors.append(f"{self.title}, {transport}: {failure}")
                    del remaining[transport]
            if not turn.keys() & OURS or not turn.keys() - OURS:
                return
            yield turn
