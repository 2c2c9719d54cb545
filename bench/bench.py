#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-2-Clause
"""Measures smr against its rivals, and writes the figures into the docs.

Each measuring part saves JSON in BUILD/bench/results. The page part writes all
that it finds there into docs/performance.md and README.md, and leaves the other
parts' tables as they are. MPI_PREFIXES lists the MPIs to compare, separated by
colons; the default is those on PATH and in CI's cache. LIBFABRIC_PREFIX picks
the libfabric, and so the shm provider, for the table and the sweeps.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import apps
import jobs
import mpis
import page
import patterns
import speedups
from figures import size_text

FABRIC_PARTS: dict[str, list[str]] = {
    "table": ["--placement", "both"],
    "heap": ["--placement", "both", "--heap", "bandwidth", "put", "fetch-add"],
    "sweep": ["--sweep"],
    "sweep-no-cma": ["--sweep", "--no-cma"],
}
MPI_PARTS: dict[str, Callable[[Path, list[str], int, Path], page.Json]] = {
    "patterns": patterns.measure,
    "apps": apps.measure,
    "mpi": mpis.measure,
    "jobs": jobs.measure,
}
# What the README shows of a part.
HEADLINES = {
    "apps": speedups.apps_headline,
    "patterns": speedups.patterns_headline,
    "table": page.table_headline,
}
PARTS = [*FABRIC_PARTS, *MPI_PARTS, "page"]


def hardware() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    cores = "virtual CPUs" if " hypervisor" in cpuinfo else "CPUs"
    caches = []
    for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        level, kind, size = ((cache / f).read_text().strip() for f in ("level", "type", "size"))
        if kind != "Instruction":
            caches.append(f"L{level} {size_text(int(size.rstrip('K')) << 10)}")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "Processor": f"{model[1] if model else platform.machine()}, {os.cpu_count()} {cores}",
        "Data caches": ", ".join(caches),
        "Memory": f"{memory / (1 << 30):.0f} GiB of memory",
        "System": f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}",
    }


def measure_fabric(part: str, arguments: argparse.Namespace) -> page.Json:
    env = dict(os.environ)
    if prefix := env.get("LIBFABRIC_PREFIX"):
        if not Path(prefix, "lib/libfabric.so.1").exists():
            raise mpis.Failure(f"LIBFABRIC_PREFIX: {prefix!r} has no lib/libfabric.so.1")
        env["LD_LIBRARY_PATH"] = f"{prefix}/lib:{env.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    command = [str(arguments.build / "smr"), "bench", "--json", "--against", "shm"]
    command += ["--provider", arguments.provider, "--pairs", str(arguments.pairs)]
    done = subprocess.run([*command, *FABRIC_PARTS[part]], env=env, stdout=subprocess.PIPE)
    try:
        data: page.Json = json.loads(done.stdout)
    except ValueError:
        raise mpis.Failure(f"smr bench ended with status {done.returncode}") from None
    return data | {"errors": [f"{r['label']}: {r['error']}" for r in data["rows"] if r["error"]]}


def section_of(part: str, data: page.Json) -> tuple[str, dict[str, str]]:
    """The text, and the plots by name."""
    if part in ("table", "heap"):
        return page.table_section(data), {}
    if part == "patterns":
        return speedups.patterns_section(data), {}
    if part == "apps":
        return speedups.apps_section(data), {}
    if part == "jobs":
        return page.jobs_section(data), {}
    if part == "mpi":
        return page.mpi_section(data), page.mpi_plots(data)
    return page.sweep_section(data), page.sweep_plots(data) if part == "sweep" else {}


def write_page(results: Path, docs: Path) -> None:
    files = {part: results / f"{part}.json" for part in PARTS}
    found = {part: json.loads(file.read_text()) for part, file in files.items() if file.exists()}
    if not found:
        raise mpis.Failure(f"{results} is empty; run a measuring part first")
    target = docs / "performance.md"
    content = target.read_text() if target.exists() else "# Performance\n"
    readme = docs.parent / "README.md"
    outputs: dict[Path, str] = {readme: readme.read_text()} if readme.exists() else {}
    for part, data in found.items():
        words, plots = section_of(part, data)
        images = [f"![{name} against message size](plots/{name}.svg)" for name in plots]
        machine = page.hardware_line(data["hardware"])
        content = page.splice(content, part, "\n\n".join([*images, words, machine]))
        outputs |= {docs / f"plots/{name}.svg": svg for name, svg in plots.items()}
        if part in HEADLINES and f"<!-- bench:{part} -->" in outputs.get(readme, ""):
            outputs[readme] = page.splice(outputs[readme], part, HEADLINES[part](data))
    for file, text in (outputs | {target: content}).items():
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(file.name + "~")
        draft.write_text(text)
        draft.replace(file)
        print(f"wrote {file}")


def has_figures(data: page.Json) -> bool:
    rows = [row for row in data.get("rows", []) if not row.get("error")]
    return bool(rows or data.get("runs") or data.get("turns"))


def with_earlier_turns(data: page.Json, file: Path) -> page.Json:
    """Keeps the MPIs or applications that this machine measured before, and not now."""
    earlier = json.loads(file.read_text()) if file.exists() else {}
    if "turns" not in data or any(earlier.get(k) != data.get(k) for k in ("hardware", "mpi")):
        return data
    kept = tuple(earlier["turns"].keys() - data["turns"].keys())
    errors = [error for error in earlier["errors"] if error.startswith(kept)]
    return data | {"turns": earlier["turns"] | data["turns"], "errors": errors + data["errors"]}


def run_part(part: str, arguments: argparse.Namespace) -> list[str]:
    """Returns the errors of the rows and runs that failed."""
    results = arguments.build / "bench/results"
    results.mkdir(parents=True, exist_ok=True)
    if part == "page":
        write_page(results, arguments.docs)
        return []
    if part in MPI_PARTS:
        prefixes = [prefix for prefix in os.environ.get("MPI_PREFIXES", "").split(":") if prefix]
        data = MPI_PARTS[part](arguments.build / "smr", prefixes, arguments.pairs, results)
    else:
        data = measure_fabric(part, arguments)
    if not has_figures(data):
        return [*data["errors"], "nothing was measured, so the earlier figures stay"]
    file = results / f"{part}.json"
    saved = with_earlier_turns(data | {"hardware": hardware()}, file)
    file.write_text(json.dumps(saved))
    print(section_of(part, saved)[0], end="\n\n", flush=True)
    return list(data["errors"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parts_help = f"any of {', '.join(PARTS)} (default: all)"
    parser.add_argument("parts", nargs="*", metavar="PART", help=parts_help)
    parser.add_argument("--build", type=Path, default=Path(), help="the build directory")
    parser.add_argument("--docs", type=Path, default=mpis.TOP / "docs", help="where the page is")
    parser.add_argument("--pairs", type=int, default=5, help="runs of each rival")
    parser.add_argument("--provider", default="smr", help="for the table and the sweeps")
    arguments = parser.parse_intermixed_args()
    arguments.build = arguments.build.absolute()
    for part in set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {part!r}")
    if arguments.pairs < 1:
        parser.error("--pairs must be 1 or more")
    if not (arguments.build / "smr").is_file():
        parser.error(f"--build: {arguments.build} has no smr command; run make there")

    errors = []
    for part in arguments.parts or PARTS:
        try:
            errors += [f"{part}: {error}" for error in run_part(part, arguments)]
        except (mpis.Failure, OSError, ValueError) as failure:
            errors.append(f"{part}: {failure}")
    for error in errors:
        print(f"bench: {error}", file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
