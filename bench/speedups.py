# SPDX-License-Identifier: BSD-2-Clause
"""Tables of speed-ups for the patterns and the applications. Under 1, smr loses."""

from dataclasses import dataclass
from statistics import geometric_mean, median

import patterns
from apps import WHOLE_JOB
from figures import PLACEMENTS, value_text
from page import Json, table
from turns import OURS, Turn

NOT_MEASURED = "not measured"
NAMES = {"smr": "`smr run`", "heap": "`smr run --heap`", "own": "own transport", "UCX": "UCX"}
RIVALS = ("own", "UCX")


@dataclass
class Column:
    """The speed-ups of each pair, by row, of one of our transports over one rival."""

    title: str
    pairs: dict[str, list[float]]

    def medians(self) -> dict[str, float]:
        return {label: median(found) for label, found in self.pairs.items() if found}

    def cell(self, label: str) -> str:
        return f"{median(self.pairs[label]):.2f}" if self.pairs[label] else ""

    def mean(self) -> str:
        if not (medians := self.medians()):
            return NOT_MEASURED
        words = f"**{geometric_mean(medians.values()):.2f}**"
        is_whole = len(medians) == len(self.pairs)
        return words if is_whole else f"{words} ({len(medians)} of {len(self.pairs)} rows)"

    def worst(self) -> str:
        medians = self.medians()
        label = min(medians, key=medians.__getitem__, default=None)
        return f"{medians[label]:.2f}, {label}" if label else ""

    def count(self) -> str:
        counts = [len(found) for found in self.pairs.values()]
        return span(min(counts), max(counts), "d") if any(counts) else ""


def span(low: float, high: float, form: str) -> str:
    return " to ".join(dict.fromkeys([format(low, form), format(high, form)]))


def columns_of(data: Json, ours: str) -> list[Column]:
    return [
        Column(
            f"{mpi}, UCX" if rival == "UCX" else mpi,
            {label: patterns.speedups(turns, label, ours, rival) for label in patterns.LABELS},
        )
        for mpi, turns in data["turns"].items()
        for rival in RIVALS
        if any(rival in turn for turn in turns)
    ]


def speedup_table(data: Json, ours: str) -> str:
    columns = columns_of(data, ours)
    if not any(column.medians() for column in columns):
        return f"{NAMES[ours]} was {NOT_MEASURED}."
    rows = [[label, *(column.cell(label) for column in columns)] for label in patterns.LABELS]
    rows += [
        ["**Geometric mean**", *map(Column.mean, columns)],
        ["Worst row", *map(Column.worst, columns)],
        ["Pairs in a row", *map(Column.count, columns)],
    ]
    return table([f"Speed-up of {NAMES[ours]}", *(column.title for column in columns)], rows)


def step_table(mpi: str, turns: list[Turn]) -> str:
    """Each row shows the placement that its runs had most often."""
    transports = [name for name in NAMES if any(name in turn for turn in turns)]

    def samples(transport: str, key: str) -> list[float]:
        return [turn[transport][key] for turn in turns if key in turn.get(transport, {})]

    rows = []
    for label in patterns.LABELS:
        by_place = {p: [samples(t, f"{label}, {p}") for t in transports] for p in PLACEMENTS}
        place = max(by_place, key=lambda p: sum(map(len, by_place[p])))
        cells = [value_text("latency", median(found)) if found else "" for found in by_place[place]]
        rows.append([label, place, *cells])
    return table([f"One step, {mpi}", "Cores", *(NAMES[name] for name in transports)], rows)


def failures_of(data: Json) -> list[str]:
    failed = [error.partition(":")[0] for error in data["errors"]]
    return [f"These failed, and lack some runs or all: {'; '.join(failed)}."] if failed else []


def patterns_section(data: Json) -> str:
    parts = [speedup_table(data, ours) for ours in OURS]
    parts += [step_table(mpi, turns) for mpi, turns in data["turns"].items()]
    return "\n\n".join(parts + failures_of(data))


def patterns_headline(data: Json) -> str:
    rows = [
        [plain.title, plain.mean(), plain.worst(), heap.mean(), heap.worst()]
        for plain, heap in zip(*(columns_of(data, ours) for ours in OURS))
    ]
    return table(["MPI", NAMES["smr"], "Worst step", NAMES["heap"], "Worst step"], rows)


def app_cell(turns: list[Turn], figure: str, ours: str, with_range: bool) -> str:
    found = [
        turn["own"][figure] / turn[ours][figure]
        for turn in turns
        if figure in turn.get(ours, {}) and figure in turn["own"]
    ]
    if not found:
        return NOT_MEASURED
    words = f"{median(found):.2f}"
    return f"{words} ({span(min(found), max(found), '.2f')})" if with_range else words


def seconds_without(turns: list[Turn]) -> str:
    return f"{median(turn['own'][WHOLE_JOB] for turn in turns) / 1e9:.2f} s"


def apps_section(data: Json) -> str:
    rows = [
        [title, figure, str(len(turns)), seconds_without(turns) if figure == WHOLE_JOB else ""]
        + [app_cell(turns, figure, ours, with_range=True) for ours in OURS]
        for title, turns in data["turns"].items()
        for figure in turns[0]["own"]
    ]
    head = [f"Under {data['mpi']}", "Part", "Pairs", "Without smr", *(NAMES[n] for n in OURS)]
    return "\n\n".join([table(head, rows), *failures_of(data)])


def apps_headline(data: Json) -> str:
    rows = [
        [title, seconds_without(turns)]
        + [app_cell(turns, WHOLE_JOB, ours, with_range=False) for ours in OURS]
        for title, turns in data["turns"].items()
    ]
    return table([f"Job, under {data['mpi']}", "Without smr", *(NAMES[n] for n in OURS)], rows)
