# SPDX-License-Identifier: BSD-2-Clause
"""Tests the arithmetic of make bench and its rewriting of the docs, on made-up results."""

import contextlib
import io
import json
import shutil
import tempfile
import unittest
from pathlib import Path

import bench
import mpis
import page
import patterns
import speedups
import turns

HARDWARE = {"Processor": "a test's"}


def run_of(ns: float, placement: str = "near") -> turns.Figures:
    return {f"{label}, {placement}": ns for label in patterns.LABELS}


def results_of(mpi: str, *all_turns: turns.Turn) -> page.Json:
    return {"turns": {mpi: list(all_turns)}, "errors": [], "hardware": HARDWARE}


class Speedups(unittest.TestCase):
    def test_a_pair_whose_cores_moved_is_dropped(self) -> None:
        kept = {"smr": run_of(1), "own": run_of(2)}
        moved = {"smr": run_of(1), "own": run_of(9, "far")}
        self.assertEqual(patterns.speedups([kept, moved], "barrier", "smr", "own"), [2])
        self.assertFalse(patterns.has_pairs([kept, moved], 2))
        self.assertTrue(patterns.has_pairs([kept, moved, kept], 2))

    def test_mean_worst_row_and_missing_heap(self) -> None:
        ours = run_of(1) | {"halo 2 KiB, near": 8, "barrier, near": 0.5}
        text = speedups.patterns_headline(results_of("M", {"smr": ours, "own": run_of(2)}))
        self.assertIn("| M | **1.78** | 0.25, halo 2 KiB | not measured |  |", text)

    def test_a_mean_says_when_it_lacks_rows(self) -> None:
        data = results_of("M", {"smr": {"barrier, near": 1}, "own": run_of(2)})
        self.assertIn("**2.00** (1 of 12 rows)", speedups.patterns_section(data))

    def test_a_run_that_smr_did_not_carry_is_refused(self) -> None:
        turns.check_report("smr", "smr run: smr carried 500 messages")
        for report in ("", "smr run: smr carried 0 messages"):
            self.assertRaises(mpis.Failure, turns.check_report, "heap", report)


class Rewriting(unittest.TestCase):
    def setUp(self) -> None:
        self.top = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.top)
        self.saved = self.top / "patterns.json"
        self.data = results_of("First MPI", {"smr": run_of(1), "own": run_of(2)})
        self.saved.write_text(json.dumps(self.data))

    def test_only_the_measured_part_changes(self) -> None:
        names = ["README.md", "docs/performance.md"]
        (self.top / "docs").mkdir()
        for name in names:
            shutil.copyfile(mpis.TOP / name, self.top / name)
        with contextlib.redirect_stdout(io.StringIO()):
            bench.write_page(self.top, self.top / "docs")
        for name in names:
            before, after = ((top / name).read_text() for top in (mpis.TOP, self.top))
            self.assertIn("First MPI", after)
            self.assertEqual(*(page.splice(text, "patterns", "") for text in (before, after)))

    def test_an_mpi_that_is_left_out_keeps_its_results_on_the_same_machine(self) -> None:
        later = results_of("Second MPI", {"smr": run_of(1), "own": run_of(3)})
        merged = bench.with_earlier_turns(later, self.saved)
        self.assertEqual(list(merged["turns"]), ["First MPI", "Second MPI"])
        moved = bench.with_earlier_turns(later | {"hardware": {}}, self.saved)
        self.assertEqual(list(moved["turns"]), ["Second MPI"])


if __name__ == "__main__":
    unittest.main()
