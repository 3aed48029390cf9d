"""Shows that the bundle's script keeps its deadlines, goes on after failures and passes nothing that did not run."""

import contextlib
import io
import json
import os
import select
import shutil
import tempfile
import time
import unittest
from pathlib import Path

import host
import programs
import run
import suites
from jobs import Job, Outcome, run_jobs
from session import Finding, Session, Stage, Verdict


def shell(script):
    return Job(script, ["sh", "-c", script])


def job_stage(script, seconds=600):
    def body(session):
        [outcome] = session.run(shell(script))
        return Finding(Verdict.FAILED if outcome.problem else Verdict.PASSED, outcome.problem)

    return Stage(script, seconds, body)


class InBundle(unittest.TestCase):
    def setUp(self):
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        (self.folder / "bin").mkdir()

    def session(self, seconds=600):
        return Session(self.folder, self.folder, os.environ, seconds)

    def report(self):
        return (self.folder / "report.md").read_text()


class Jobs(InBundle):
    def test_each_kind_of_failure_is_told_and_the_rest_run(self):
        jobs = [shell("echo why; exit 3"), shell("kill -9 $$"), Job("", [self.folder / "absent"]), shell("echo fine")]
        failed, killed, absent, fine = run_jobs(jobs, os.environ, time.monotonic() + 600, workers=1)
        self.assertEqual((failed.problem, failed.output), ("ended with 3", "why\n"))
        self.assertIn("signal 9", killed.problem)
        self.assertIn("could not start", absent.problem)
        self.assertEqual((fine.problem, fine.output), ("", "fine\n"))

    def test_the_deadline_kills_a_job_with_its_children_and_starts_no_other(self):
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        jobs = [shell(f"trap '' TERM; echo begun; sleep 3600 >'{pipe}' & wait"), shell("true")]
        hung, unstarted = run_jobs(jobs, os.environ, time.monotonic() + 2, workers=1)
        self.assertEqual((hung.problem, hung.output), ("was stopped at the deadline", "begun\n"))
        self.assertEqual(unstarted.problem, "had not started by the deadline")
        # The pipe ends when the child that holds it does.
        self.assertEqual(select.select([reader], [], [], 60)[0], [reader])


class Stages(InBundle):
    def test_a_stage_that_fails_hangs_or_throws_does_not_stop_the_next(self):
        session = self.session()
        throws = Stage("throws", 1, lambda _: json.loads("{"))
        stages = [job_stage("false"), job_stage("sleep 3600", 0.1), throws, job_stage("echo last")]
        self.assertEqual([session.take(stage) for stage in stages], [Verdict.FAILED] * 3 + [Verdict.PASSED])
        self.assertIn("has not ended", self.report())
        self.assertFalse(session.finish("All"))
        for text in ("1 passed, 3 failed", "stopped at the deadline", "JSONDecodeError"):
            self.assertIn(text, self.report())
        self.assertIn("\nlast\n", (self.folder / "log.txt").read_text())

    def test_the_overall_deadline_cuts_a_stage_short_and_fails_the_rest(self):
        session = self.session(seconds=0.2)
        for stage in (job_stage("sleep 3600", 3600), job_stage("true")):
            self.assertEqual(session.take(stage), Verdict.FAILED)
        self.assertIn("No time was left", self.report())

    def test_nothing_runs_on_too_old_a_glibc(self):
        (self.folder / "glibc.txt").write_text("2.100\n")
        session = self.session()
        self.assertFalse(session.finish(run.take_stages(session, cpu=True)))
        self.assertIn("needs glibc 2.100", self.report())
        self.assertEqual(len(session.findings), 1)
        (self.folder / "glibc.txt").write_text("2.9\n")
        self.assertEqual(host.check_glibc(session).verdict, Verdict.PASSED)

    def test_a_library_from_the_host_or_from_nowhere_is_a_stray(self):
        trace = f"""\tlinux-vdso.so.1 (0x1)
\tlibz.so.1 => {self.folder}/bin/../lib/libz.so.1 (0x2)
\tlibfmt.so.9 => /usr/lib/libfmt.so.9 (0x3)
\tlibgomp.so.1 => not found
\tlibnccl.so.2 => /opt/libnccl.so.2 (0x4)
\tlibc.so.6 => /lib/libc.so.6 (0x5)
"""
        strays = [
            "libfmt.so.9 => /usr/lib/libfmt.so.9",
            "libgomp.so.1 => not found",
            "libnccl.so.2 => /opt/libnccl.so.2",
        ]
        self.assertEqual(host.stray_libraries(trace, self.folder), strays)

    def test_one_of_nvidias_libraries_that_cannot_be_loaded_fails_the_stage(self):
        for program, verdict in (("true", Verdict.PASSED), ("false", Verdict.FAILED)):
            shutil.copy(f"/bin/{program}", self.folder / "bin" / "wick-libraries")
            self.assertEqual(host.check_libraries(self.session()).verdict, verdict)

    def test_the_tests_on_ranks_run_if_the_bundle_has_them(self):
        self.assertEqual(suites.run_on_ranks(self.session(), suites.COLLECTIVES).verdict, Verdict.SKIPPED)
        program = self.folder / "bin" / "nccl_tests"
        program.write_text("#!/bin/sh\necho '[ RUN      ] Nccl.A/2'; echo '[       OK ] Nccl.A/2'\n")
        program.chmod(0o755)
        self.assertEqual(suites.run_on_ranks(self.session(), suites.COLLECTIVES).verdict, Verdict.PASSED)
        self.assertEqual(suites.run_on_ranks(self.session(), suites.DATA_PARALLEL).verdict, Verdict.SKIPPED)

    def test_the_rows_before_a_benchmark_was_stopped_are_kept(self):
        rows = [{"name": f"cuda/op/{name}/manual_time", "real_time": 2, "bytes": 3e9} for name in ("fp32", "bf16")]
        text = json.dumps({"context": {}, "benchmarks": rows}, indent=2)
        self.assertEqual(programs.read_rows(text), rows)
        self.assertEqual(programs.read_rows(text[:-20]), rows[:1])
        self.assertIn("| cuda/op | 2.0 us, 3 GB/s |  | 2.0 us, 3 GB/s |  |", programs.tabulate(rows))


class Verdicts(unittest.TestCase):
    def verdict(self, *tests, program="ops_tests", problem=""):
        output = "".join(f"[ RUN      ] {name}\n[ {ending:>8} ] {name} (0 ms)\n" for name, ending in tests)
        return suites.judge({program: [Outcome(Job("", []), 0, problem, output)]}, gpu=True).verdict

    def test_only_a_test_that_passed_on_the_gpu_passes_a_stage(self):
        self.assertEqual(self.verdict(("A.B/cuda_float32", "OK")), Verdict.PASSED)
        self.assertEqual(self.verdict(("Graph.B", "OK"), program="cuda_tests"), Verdict.PASSED)
        self.assertEqual(self.verdict(), Verdict.FAILED)
        self.assertEqual(self.verdict(("A.B/cpu_float32", "OK")), Verdict.FAILED)
        self.assertEqual(self.verdict(("Graph.B", "SKIPPED"), program="cuda_tests"), Verdict.FAILED)

    def test_a_failure_a_crash_or_a_sanitizers_status_fails_it(self):
        good = ("A.B/cuda_float32", "OK")
        self.assertEqual(self.verdict(good, ("A.C", "FAILED")), Verdict.FAILED)
        self.assertEqual(self.verdict(good, ("A.C", "")), Verdict.FAILED)
        self.assertEqual(self.verdict(good, problem="ended with 99"), Verdict.FAILED)


if __name__ == "__main__":
    unittest.main()
