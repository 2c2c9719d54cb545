# SPDX-License-Identifier: BSD-2-Clause
"""Turns measurements into the tables and plots of the performance page."""

import re
from collections import defaultdict
from statistics import median
from typing import Any

from figures import PLACEMENTS, higher_is_better, ratio_text, size_text, value_text
from plot import Panels, plot

Json = dict[str, Any]
TITLES = {
    "latency": "One-way latency (lower is better)",
    "bandwidth": "Bandwidth (higher is better)",
    "fresh": "One-way time of fresh data (lower is better)",
}
HEADLINE_ROWS = {
    "latency 8 B": "Latency, 8 bytes",
    "rate 8 B": "Message rate, 8 bytes",
    "bandwidth 1 MiB": "Bandwidth, 1 MiB",
    "fresh 16 KiB": "Newly written 16 KiB, one way",
}


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    cells = [[re.sub(r"([|<\\])", r"\\\1", cell) for cell in line] for line in lines]
    return "\n".join("| " + " | ".join(line) + " |" for line in cells)


def splice(page: str, name: str, content: str) -> str:
    """Replaces what stands between a section's markers, adding them if need be."""
    begin, end = f"<!-- bench:{name} -->", f"<!-- /bench:{name} -->"
    if begin not in page and end not in page:
        page += f"\n{begin}\n{end}\n"
    before, _, rest = page.partition(begin)
    if page.count(begin) != 1 or end not in rest:
        raise ValueError(f"the page needs one {begin}, and then {end}")
    return f"{before}{begin}\n\n{content}\n\n{end}{rest.partition(end)[2]}"


def hardware_line(hardware: dict[str, str]) -> str:
    return f"Measured on: {'; '.join(hardware.values())}."


def ratio_table(data: Json, lines: list[tuple[Json, str]]) -> str:
    rows = []
    for row, placement in lines:
        found = row["placements"][placement]
        floor = "" if found["floor_ns"] is None else value_text("latency", found["floor_ns"])
        values = [value_text(row["test"], found[key]) for key in ("value", "rival_value")]
        ratio = ratio_text(found["ratio"])
        rows.append([row["label"], placement, str(found["pairs"]), floor, *values, ratio])
    rival = f"{data['rival']} {data['libfabric']}"
    head = ["Test", "Cores", "Pairs", "Floor", data["provider"], rival, "Ratio"]
    return table(head, rows)


def lines_of(data: Json) -> list[tuple[Json, str]]:
    return [(row, placement) for row in data["rows"] for placement in row["placements"]]


def failures_of(data: Json) -> str:
    failed = [row["label"] for row in data["rows"] if row["error"]]
    return f"\n\nNot measured, because a run failed: {', '.join(failed)}." if failed else ""


def table_section(data: Json) -> str:
    return ratio_table(data, lines_of(data)) + failures_of(data)


def table_headline(data: Json) -> str:
    """Each row shows the placement that has the most pairs."""
    rows = []
    for row in data["rows"]:
        if (title := HEADLINE_ROWS.get(row["label"])) and (places := row["placements"]):
            place = max(places, key=lambda name: int(places[name]["pairs"]))
            values = [value_text(row["test"], places[place][k]) for k in ("value", "rival_value")]
            rows.append([title, place, *values])
    return table(["Test", "Cores", data["provider"], f"{data['rival']} {data['libfabric']}"], rows)


def is_lost(row: Json, placement: str) -> bool:
    ratio = float(row["placements"][placement]["ratio"])
    return ratio < 1 if higher_is_better(row["test"]) else ratio > 1


def sweep_section(data: Json) -> str:
    lines = lines_of(data)
    lost = [(row, place) for row, place in lines if is_lost(row, place)]
    cma = "With CMA off on both sides" if data["no_cma"] else "With default settings"
    words = f"{cma}, {data['rival']} is ahead at {len(lost)} of the sweep's {len(lines)} points"
    return words + (f":\n\n{ratio_table(data, lost)}" if lost else ".") + failures_of(data)


def sweep_plots(data: Json) -> dict[str, str]:
    """Aligned buffers only: misaligned ones follow a curve of their own."""
    names = [data["provider"], f"{data['rival']} (libfabric {data['libfabric']})"]
    panels: dict[str, Panels] = defaultdict(dict)
    for placement in PLACEMENTS:
        for row in data["rows"]:
            if not row["misaligned"] and (found := row["placements"].get(placement)):
                panel = panels[row["test"]].setdefault(f"{placement} cores", {})
                panel.setdefault(names[0], {})[row["size"]] = found["value"]
                panel.setdefault(names[1], {})[row["size"]] = found["rival_value"]
    return {test: plot(TITLES[test], test, names, panels[test]) for test in panels}


def jobs_section(data: Json) -> str:
    rows = [
        [row["label"], row["mpi"]]
        + [value_text(row["test"], row[key]) for key in ("value", "rival_value")]
        + [ratio_text(row["ratio"])]
        for row in sorted(data["rows"], key=lambda row: str(row["label"]))
    ]
    return table(["Job", "MPI", "With smr run", "Without", "Ratio"], rows)


# MPI, transport, test, size and placement give the values in the order of the runs.
Samples = dict[tuple[str, str, str, int, str], list[float]]


def mpi_samples(data: Json, sweep: bool) -> Samples:
    samples: Samples = {}
    for run in data["runs"]:
        for row in run["rows"]:
            for placement in PLACEMENTS:
                if row["sweep"] == sweep and row[placement] is not None:
                    key = (run["mpi"], run["transport"], row["test"], row["size"], placement)
                    samples.setdefault(key, []).append(row[placement])
    return samples


def mpi_cell(test: str, values: list[float], smr_values: list[float]) -> str:
    if not values:
        return ""
    words = value_text(test, median(values))
    if ratios := [ours / theirs for ours, theirs in zip(smr_values, values)]:
        words += f" ({ratio_text(median(ratios))}, n={len(ratios)})"
    return words


def mpi_table(data: Json, mpi: str) -> str:
    samples = mpi_samples(data, sweep=False)
    runs = [run for run in data["runs"] if run["mpi"] == mpi]
    transports = list(dict.fromkeys(run["transport"] for run in runs))
    rows = []
    for test, size in [(row["test"], row["size"]) for row in runs[0]["rows"] if not row["sweep"]]:
        for placement in PLACEMENTS:
            found = {t: samples.get((mpi, t, test, size, placement), []) for t in transports}
            cells = [
                mpi_cell(test, values, [] if transport == "smr" else found.get("smr", []))
                for transport, values in found.items()
            ]
            if any(cells):
                rows.append([f"{test} {size_text(size)}", placement, *cells])
    return table([mpi, "Cores", *map(transport_text, transports)], rows)


def transport_text(transport: str) -> str:
    return "own shared memory" if transport == "own" else f"over {transport}"


def mpi_section(data: Json) -> str:
    mpis = dict.fromkeys(run["mpi"] for run in data["runs"])
    parts = ["In brackets: smr's figure over this one, as the median of n pairs."]
    parts += [mpi_table(data, mpi) for mpi in mpis]
    if failed := [error.partition(":")[0] for error in data["errors"]]:
        parts.append(f"Not measured, because a run failed: {'; '.join(failed)}.")
    return "\n\n".join(parts)


def mpi_plots(data: Json) -> dict[str, str]:
    """One MPI, the newest Open MPI if any, on each transport; the others on their own."""
    samples = mpi_samples(data, sweep=True)
    first = max((key[0] for key in samples), key=lambda mpi: (mpi[0] == "O", mpi), default="")
    panels: dict[str, Panels] = defaultdict(dict)
    names: dict[str, None] = {}
    for key in sorted(samples, key=lambda key: (key[0] != first, key[1] != "smr")):
        mpi, transport, test, size, placement = key
        if mpi == first or transport == "own":
            name = f"{mpi}, {transport_text(transport)}"
            names[name] = None
            panel = panels[test].setdefault(f"{placement} cores", {})
            panel.setdefault(name, {})[size] = median(samples[key])
    return {
        f"mpi-{test}": plot(
            f"MPI: {TITLES[test]}", test, list(names), dict(sorted(found.items(), reverse=True))
        )
        for test, found in panels.items()
    }
