# SPDX-License-Identifier: MIT
"""The Python package, against what the tool says of the same trace."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import numpy

import btstrace

BIN = Path(os.environ["BTS_BUILD_DIR"], "bin")


class PackageTest(unittest.TestCase):
    def setUp(self) -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.folder / "trace"

    def record_crash(self) -> btstrace.TraceFile:
        """The subject loops at the order 'l', and calls through a null pointer at 'c'."""
        subprocess.run([BIN / "btstrace", "record", "-o", self.path, BIN / "record_subject"],
                       input=b"lllllc", capture_output=True)
        return self.enterContext(btstrace.open(self.path))

    def test_records_are_those_that_the_tool_shows(self) -> None:
        trace = self.record_crash()
        shown = subprocess.check_output([BIN / "btstrace", "show", self.path, "--format", "jsonl"])
        lines = map(json.loads, shown.splitlines())
        branches = [line for line in lines if line["type"] == "branch"]
        self.assertGreater(len(branches), 5000)
        self.assertEqual([(int(line["from"], 16), int(line["to"], 16)) for line in branches],
                         [(r.from_address, r.to_address) for r in trace.threads[0].records])
        self.assertEqual((trace.command, trace.end, trace.damage),
                         ([str(BIN / "record_subject")], "exited", []))
        self.assertEqual(trace.threads[0].events[-1].wait_status & 0x7f, signal.SIGSEGV)

    def test_records_index_and_slice_as_a_list_does(self) -> None:
        records = self.record_crash().threads[0].records[:40]
        whole = list(records)
        bounds = (None, -100, -7, 0, 3, 39, 100)
        for part in (slice(a, b, step) for a in bounds for b in bounds for step in (1, 3, -1, -2)):
            self.assertEqual(list(records[part]), whole[part], part)
            self.assertEqual([*records[part].sequences], [r.sequence for r in whole[part]], part)
        self.assertEqual(list(records[::10**30]), whole[:1])
        self.assertEqual((records[-1], records[5:][2]), (whole[-1], whole[7]))
        for index in (40, -41):
            self.assertRaises(IndexError, records.__getitem__, index)
        array = numpy.asarray(records[2:].buffer())
        self.assertEqual(array["to_address"].tolist(), [each.to_address for each in whole[2:]])

    def test_a_large_buffer_holds_the_same(self) -> None:
        subprocess.run([BIN / "btstrace", "record", "-o", self.path, BIN / "record_subject"],
                       input=b"l" * 70, capture_output=True, check=True)
        records = btstrace.open(self.path).threads[0].records
        array = numpy.asarray(records.buffer())
        self.assertEqual(len(array), 65536)
        self.assertEqual(array["from_address"].tolist(), [each.from_address for each in records])

    def test_the_timeline_goes_either_way_from_any_record(self) -> None:
        thread = self.record_crash().threads[0]
        items: list[btstrace.Event | btstrace.Record] = [*thread.events, *thread.records]
        items.sort(key=lambda item: item.sequence)
        self.assertEqual(list(thread.timeline()), items)
        self.assertEqual(list(thread.timeline(backwards=True)), items[::-1])
        earlier = [item for item in items if item.sequence < 4500]
        self.assertEqual(list(thread.timeline(4500)), items[len(earlier):])
        self.assertEqual(list(thread.timeline(4500, backwards=True)), earlier[::-1])
        self.assertRaises(ValueError, list, thread.timeline(-1))

    def test_times_lie_within_the_run(self) -> None:
        before = time.monotonic_ns()
        with btstrace.launch(["sleep", "0.05"]) as session:
            session.run()
            records, times = session.threads[0].records[::-1], session.threads[0].times
        moments = numpy.asarray(times.buffer(records.sequences))["ns"].tolist()
        self.assertEqual(moments, sorted(moments))
        self.assertTrue(before < moments[0] < moments[-1] - 50_000_000 < time.monotonic_ns())
        self.assertEqual(times.of(records[-1].sequence).ns, moments[-1])
        [nap] = [call for call in times.system_calls() if call.name == "clock_nanosleep"]
        self.assertEqual(nap.result, 0)
        self.assertEqual(times.sequence_at((nap.start_ns + nap.end_ns) // 2), nap.sequence)
        self.assertGreater(times.spent(nap.sequence - 1, nap.sequence).system_call_ns, 45_000_000)
        self.assertRaises(btstrace.Error, times.spent, 1, 0)

    def test_a_name_gives_the_address_for_a_breakpoint(self) -> None:
        with btstrace.launch([BIN / "record_subject"]) as session:
            [place] = session.threads[0].find("start")
            self.assertRaisesRegex(btstrace.Error, "call_through_null", session.threads[0].find,
                                   "call_trough_null")
            session.add_breakpoint(session.pid, place.address)
            session.resume_all()
            self.assertEqual(session.wait().reason, "breakpoint")
            self.assertEqual(session.threads[0].stack()[0].function, "start")

    def test_a_crash_is_named_and_explained(self) -> None:
        thread = self.record_crash().threads[0]
        newest = thread.records[0]
        place = thread.locate(newest.from_address, newest.sequence)
        self.assertEqual((newest.kind, place.function), ("indirect_call", "call_through_null"))
        self.assertEqual(Path(place.source[0].file).name, "subject.c")
        self.assertIsNone(thread.locate(0, newest.sequence).module)
        self.assertEqual(thread.stack(newest.sequence)[1].function, "start")
        found = thread.diagnose()
        self.assertEqual((found.kind, found.signal), ("null_call", signal.SIGSEGV))
        self.assertIn(("bad_branch", place), [(clue.role, clue.at) for clue in found.clues])

    def test_a_session_stops_runs_and_saves(self) -> None:
        with btstrace.launch([BIN / "countdown"]) as session:
            start = session.registers(session.pid)["rip"]
            self.assertEqual(len(session.read_memory(session.pid, start, 4)), 4)
            session.step(session.pid)
            self.assertEqual(session.wait().reason, "stepped")
            self.assertEqual(session.run(), 7 << 8)
            records = session.threads[0].records
            session.save(self.path)
        self.assertEqual(len(records), 8)
        self.assertEqual(list(btstrace.open(self.path).threads[0].records), list(records))
        self.assertRaises(ValueError, getattr, session, "threads")

    def test_a_program_does_not_inherit_the_signals_that_python_ignores(self) -> None:
        with btstrace.launch(["sh", "-c", "kill -PIPE $$"]) as session:
            self.assertEqual(session.run(), signal.SIGPIPE)

    def test_memory_is_written_from_any_buffer_but_not_from_text(self) -> None:
        with btstrace.launch([BIN / "countdown"]) as session:
            top = session.registers(session.pid)["rsp"]
            session.write_memory(session.pid, top, bytearray(b"abcd"))
            self.assertEqual(session.read_memory(session.pid, top, 4), b"abcd")
            self.assertRaises(TypeError, session.write_memory, session.pid, top, "abcd")

    def test_a_signal_handler_interrupts_a_wait(self) -> None:
        def give_up(*_arguments: object) -> None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

        previous = signal.signal(signal.SIGALRM, give_up)
        self.addCleanup(signal.signal, signal.SIGALRM, previous)
        with btstrace.launch(["sleep", "600"]) as session, self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3, 1)
            session.run()

    def test_failures_name_their_cause(self) -> None:
        with self.assertRaisesRegex(btstrace.Error, "is not a trace file") as caught:
            btstrace.open(__file__)
        self.assertEqual(caught.exception.kind, "bad_format")
        self.assertRaisesRegex(btstrace.Error, "No such file", btstrace.launch, [self.path])
        self.assertRaises(TypeError, btstrace.launch, "ls -l")
        self.assertRaises(ValueError, btstrace.launch, ["ls"], source="magic")

    def test_pip_installs_it_with_the_library(self) -> None:
        checkout, root = self.folder / "checkout", Path(__file__).parents[2]
        shutil.copytree(root / "python", checkout / "python")
        for name in ("setup.py", "CMakeLists.txt"):
            shutil.copy(root / name, checkout)
        subprocess.run([sys.executable, "-m", "pip", "-q", "install", "--no-index",
                        "--no-build-isolation", "--target", self.folder / "site", checkout],
                       check=True)
        self.record_crash()
        program = "import btstrace; print(btstrace.open('trace').threads[0].records[0].to_address)"
        self.assertEqual(b"0\n", subprocess.check_output(
            [sys.executable, "-c", program], cwd=self.folder, env={"PYTHONPATH": "site"}))


if __name__ == "__main__":
    unittest.main()
