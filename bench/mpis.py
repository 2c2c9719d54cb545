# SPDX-License-Identifier: BSD-2-Clause
"""Finds the MPIs, builds mpi_bench for each, and runs them in turn."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parent.parent
SOURCES = ["bench/mpi_bench.c", "bench/mpi_patterns.c", "util/json.c", "util/escape.c"] + [
    f"util/bench/{name}.c" for name in ("cpus", "duet", "pattern", "spec", "stats")
]
ROWS = ["latency:8", "latency:256", "latency:4096", "rate:8"]
ROWS += [f"bandwidth:{size}" for size in (64 << 10, 1 << 20, 16 << 20)]
ROWS += [f"fresh:{size}" for size in (16 << 10, 1 << 20)]
VERSIONS = {
    "Open MPI": r"\((?:Open MPI|OpenRTE)\) (\d+\.\d+)",
    "Intel MPI": r"Intel\(R\) MPI .*Version (\d+\.\d+)",
    "MPICH": r"HYDRA build details:\s+Version:\s+(\d+\.\d+)",
}
# Debian installs several MPIs side by side, and CI keeps more in its cache.
LAUNCHERS = ["mpiexec", "mpiexec.openmpi", "mpiexec.mpich"]
CACHED = ["ompi5", "mpich", "impi"]
HYDRA = ["-localhost", "127.0.0.1"]
LAUNCH_OPTIONS: dict[str, list[str]] = {
    "Open MPI": [],
    "Intel MPI": ["-bootstrap", "fork", *HYDRA],
    "MPICH": HYDRA,
}
# Starts Open MPI as root too, keeps launchers on loopback, and leaves pinning
# to mpi_bench.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "PRTE_MCA_if_include": "lo",
    "I_MPI_PIN": "0",
}
UCX = {
    "OMPI_MCA_pml": "ucx",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any",
    "UCX_TLS": "sm,self",
}


class Failure(Exception):
    """A step that could not be done, with the reason."""


@dataclass
class Mpi:
    family: str
    version: str
    launcher: Path

    @property
    def name(self) -> str:
        return f"{self.family} {self.version}"

    @property
    def prefix(self) -> Path:
        return self.launcher.parent.parent

    def tool(self, name: str) -> str:
        """Such as the mpicc.openmpi beside an mpiexec.openmpi."""
        return str(self.launcher.with_name(name + self.launcher.suffix))

    def launch(self, binding: str) -> list[str]:
        bind = [] if self.family == "Intel MPI" else ["--bind-to", binding]
        return [str(self.launcher), *LAUNCH_OPTIONS[self.family], *bind, "-n", "2"]

    def job(self, program: Path) -> list[str]:
        return [*self.launch("none"), str(program)]


def output_of(
    command: list[str], env: dict[str, str], limit_s: int = 60
) -> subprocess.CompletedProcess[str]:
    # timeout(1) asks first, so that a launcher takes its ranks with it.
    done = subprocess.run(
        ["timeout", "-k", "5", str(limit_s), *command],
        env=os.environ | ENVIRONMENT | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        tail = ascii((done.stdout[-300:] + done.stderr[-700:]).strip())
        raise Failure(f"{shlex.join(command)} ended with status {done.returncode}: {tail}")
    return done


def identify(launcher: Path) -> Mpi:
    answer = output_of([str(launcher), "--version"], {}).stdout
    for family, pattern in VERSIONS.items():
        if found := re.search(pattern, answer):
            return Mpi(family, found[1], launcher)
    raise Failure(f"{launcher} belongs to none of: {', '.join(VERSIONS)}")


def installed() -> list[Path]:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cache = Path(os.environ.get("SMR_CI_CACHE") or Path(home, "smr"))
    on_path = [Path(found) for name in LAUNCHERS if (found := shutil.which(name))]
    cached = [cache / name / "bin/mpiexec" for name in CACHED]
    return [launcher for launcher in on_path + cached if launcher.exists()]


def find(prefixes: list[str]) -> list[Mpi]:
    """The MPIs under the prefixes, or else all that are installed."""
    launchers = [Path(prefix).absolute() / "bin/mpiexec" for prefix in prefixes] or installed()
    if not launchers:
        raise Failure("found no mpiexec; install an MPI, or name some in MPI_PREFIXES")
    return list({mpi.name: mpi for mpi in map(identify, launchers)}.values())


def compiler_for(mpi: Mpi, everyone: list[Mpi]) -> list[str]:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    lib = mpi.prefix / "lib"
    if mpi.family != "Intel MPI":
        return [mpi.tool("mpicc"), f"-Wl,-rpath,{lib}"]
    # Intel's runtime may come without a header, but has MPICH's binary interface.
    mpichs = [other.prefix for other in everyone if other.family == "MPICH"]
    for prefix in [mpi.prefix, *mpichs, mpi.prefix.with_name("mpich")]:
        if (prefix / "include/mpi.h").exists():
            libraries = [f"-L{lib}", f"-Wl,-rpath,{lib},--no-as-needed", "-lmpi"]
            return [*compiler, f"-I{prefix}/include", *libraries]
    raise Failure(f"{mpi.name} has no mpi.h; add an MPICH to MPI_PREFIXES, whose header fits")


def build(mpi: Mpi, everyone: list[Mpi], work: Path) -> Path:
    program = work / ("mpi_bench-" + mpi.name.lower().replace(" ", "-"))
    compiler = os.environ.get("CC", "cc")
    flags = ["-std=gnu11", "-O2", "-Wall", "-D_GNU_SOURCE", f"-I{TOP}/util", f"-I{TOP}/prov"]
    sources = [str(TOP / source) for source in SOURCES]
    output_of(
        [*compiler_for(mpi, everyone), *flags, "-o", str(program), *sources],
        {"OMPI_CC": compiler, "MPICH_CC": compiler},
    )
    return program


def transports(mpi: Mpi) -> dict[str, dict[str, str]]:
    """The variables that select each transport. smr run selects smr."""
    if mpi.family == "Intel MPI":
        root = {"I_MPI_ROOT": str(mpi.prefix)}
        return {"smr": root, "own": root | {"I_MPI_FABRICS": "shm"}}
    if mpi.family == "MPICH":
        return {"smr": {}, "own": {"UCX_TLS": UCX["UCX_TLS"]}}
    if int(mpi.version.split(".")[0]) < 5:
        # No UCX here: with the settings above, 4.1 cannot create a window.
        return {"smr": {}, "own": {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "vader,self"}}
    found: dict[str, dict[str, str]] = {"smr": {}}
    found["own"] = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "sm,self"}
    if "mca:pml:ucx:" in output_of([mpi.tool("ompi_info"), "--parsable"], {}).stdout:
        found["UCX"] = UCX
    return found


def prove_smr(command: list[str], env: dict[str, str]) -> None:
    """A separate short job, so that the timed ones run without logging."""
    log = output_of([*command, "latency:8"], env | {"FI_LOG_LEVEL": "info", "FI_LOG_PROV": "smr"})
    received = re.findall(r"closed: .*, received (\d+) messages", log.stderr)
    if sum(map(int, received)) < 100:
        raise Failure("the job's messages did not go through smr")


def measure(smr: Path, prefixes: list[str], pairs: int, work: Path) -> dict[str, Any]:
    """Each run has its MPI, transport and rows. A failed transport has an error."""
    everyone = find(prefixes)
    runs: list[dict[str, Any]] = []
    errors = []
    for mpi in everyone:
        try:
            program = build(mpi, everyone, work)
            remaining = transports(mpi)
        except Failure as failure:
            errors.append(f"{mpi.name}: {failure}")
            continue
        job = mpi.job(program)
        for turn in range(pairs):
            for transport, env in list(remaining.items())[:: -1 if turn % 2 else 1]:
                print(f"{mpi.name}, {transport}: run {turn + 1} of {pairs}", file=sys.stderr)
                command = [str(smr), "run", *job] if transport == "smr" else job
                try:
                    if transport == "smr" and not turn:
                        prove_smr(command, env)
                    lines = output_of([*command, *ROWS, "sweep"], env).stdout.splitlines()
                except Failure as failure:
                    errors.append(f"{mpi.name}, {transport}: {failure}")
                    del remaining[transport]
                    continue
                rows = [json.loads(line) for line in lines if line.startswith('{"test"')]
                runs.append({"mpi": mpi.name, "transport": transport, "rows": rows})
    return {"runs": runs, "errors": errors}
