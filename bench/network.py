# SPDX-License-Identifier: BSD-2-Clause
"""Compares smr's network path with its bare carrier, and prints a table.

"make bench-network" runs this in the build directory, under scripts/two-hosts.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from statistics import median

from figures import higher_is_better, ratio_text, size_text, value_text

PAIRS = int(os.environ.get("PAIRS", "5"))
KIB = 1 << 10


@dataclass
class Side:
    """One way to run bench/network."""

    provider: str
    place: str
    network: str = "none"


@dataclass
class Table:
    title: str
    ours: Side
    rival: Side
    rival_name: str
    # Each row has a test, a size, and the worst ratio that meets the target.
    rows: list[tuple[str, int, float]]


def tables(carrier: str) -> list[Table]:
    local = Side("smr", "local", carrier)
    return [
        Table(
            "Local traffic with a carrier open",
            local,
            Side("smr", "local"),
            "no carrier",
            [("latency", 8, 1.15), ("latency", 4 * KIB, 1.15)]
            + [("rate", 8, 0.85), ("bandwidth", 1024 * KIB, 0.85)],
        ),
        Table(
            "Remote traffic",
            Side("smr", "remote", carrier),
            Side(carrier, "remote"),
            f"bare {carrier}",
            [("latency", size, 1.1) for size in (8, 4 * KIB)]
            + [("bandwidth", size * KIB, 0.9) for size in (256, 1024, 4096)],
        ),
        Table(
            "Local ranks of a job on two hosts",
            local,
            Side(carrier, "local"),
            f"bare {carrier}",
            [("latency", 8, 0.1)],
        ),
    ]


def figures_of(side: Side, arguments: list[str]) -> list[float]:
    command = ["./smr", "run", "bench/network", side.provider, side.place, *arguments]
    env = os.environ | {"FI_SMR_NETWORK": side.network}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"network.py: {' '.join(command)} failed")
    return [float(line) for line in done.stdout.splitlines()]


def print_table(table: Table) -> None:
    arguments = [f"{test}:{size}" for test, size, _ in table.rows]
    runs = [[figures_of(side, arguments) for side in (table.ours, table.rival)] for _ in range(PAIRS)]
    print(f"\n| {table.title} | smr | {table.rival_name} | Ratio | Target |\n|---|---|---|---|---|")
    for i, (test, size, target) in enumerate(table.rows):
        ratio = median(ours[i] / theirs[i] for ours, theirs in runs)
        is_met = ratio >= target if higher_is_better(test) else ratio <= target
        cells = [f"{test}, {size_text(size)}"]
        cells += [value_text(test, median(run[side][i] for run in runs)) for side in (0, 1)]
        cells += [ratio_text(ratio), f"{target}x {'met' if is_met else 'MISSED'}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_peers(carrier: str) -> None:
    print("\n| For each remote peer | Memory | Time | Target |\n|---|---|---|---|")
    side = Side("smr", "remote", carrier)
    memory, time = figures_of(side, ["idle:100000"])
    verdict = "met" if memory < KIB else "MISSED"
    print(f"| idle, of 100,000 | {memory:.0f} B | {value_text('latency', time)} | 1 KiB {verdict} |")
    memory, time = figures_of(side, ["contact:64"])
    print(f"| after a first message, of 64 | {memory:.0f} B | {value_text('latency', time)} | |")


def carrier_name(setting: str) -> str:
    """The provider that smr opens for this value of FI_SMR_NETWORK."""
    env = os.environ | {"FI_SMR_NETWORK": setting}
    doctor = subprocess.run(["./smr", "doctor", "--json"], env=env, capture_output=True, text=True)
    if not (found := re.search(r'over the carrier ([^"]+)"', doctor.stdout)):
        sys.exit(f"network.py: found no carrier; see FI_SMR_NETWORK={setting!r} ./smr doctor")
    return found[1]


def main() -> None:
    if len(sys.argv) != 2 or not sys.argv[1]:
        sys.exit("usage: make bench-network CARRIER=NAME")
    carrier = carrier_name(sys.argv[1])
    for table in tables(carrier):
        print_table(table)
    print_peers(carrier)


if __name__ == "__main__":
    main()
