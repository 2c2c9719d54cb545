# SPDX-License-Identifier: BSD-2-Clause
"""How a benchmark's figures are named, scaled and compared."""

PLACEMENTS = ("near", "far")


def higher_is_better(test: str) -> bool:
    return test in ("rate", "bandwidth")


def size_text(size: int) -> str:
    units = ["B", "KiB", "MiB", "GiB"]
    while size and size % 1024 == 0 and len(units) > 1:
        size //= 1024
        units.pop(0)
    return f"{size} {units[0]}"


def scaled(test: str, value: float) -> tuple[float, str]:
    if test == "rate":
        return value / 1e6, "M/s"
    if test == "bandwidth":
        return (value / 1e9, "GB/s") if value >= 1e9 else (value / 1e6, "MB/s")
    if test == "footprint":
        return value / 1024, "KiB"
    if value < 1e3:
        return value, "ns"
    return (value / 1e3, "µs") if value < 1e6 else (value / 1e6, "ms")


def value_text(test: str, value: float) -> str:
    number, unit = scaled(test, value)
    return f"{number:.{2 if number < 10 else 1 if number < 100 else 0}f} {unit}"


def ratio_text(ratio: float) -> str:
    return f"{ratio:.{3 if ratio < 0.1 else 2}f}x"
