"""Shows that the bundle's script keeps its budget, goes on after failures and passes nothing that did not run."""

import contextlib
import io
import json
import math
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from dataclasses import replace
from pathlib import Path
from unittest import mock

import benchmarks
import comparisons
import host
import run
import stages
import suites
from jobs import Job, run_jobs
from session import Finding, Session, Stage, Verdict

HERE = Path(__file__).resolve().parent

# Each test does what its name says. After "Sticky", every test of the process fails, as after a CUDA error.
GOOGLE_TEST = """
import os, sys, time
if "--gtest_list_tests" in sys.argv:
    print("Running main() from gtest_main.cc", "A.", *(f"  {name}  # GetParam() = 1" for name in NAMES), sep="\\n")
    sys.exit()
failed = is_broken = False
for name in sys.argv[1].partition("=")[2].split(":"):
    print("[ RUN      ]", name, flush=True)
    if "Crashes" in name:
        os.kill(os.getpid(), 9)
    if "Hangs" in name:
        time.sleep(3600)
    is_broken |= "Sticky" in name
    ending = "FAILED" if is_broken or "Fails" in name else "SKIPPED" if "Skips" in name else "OK"
    failed |= ending == "FAILED"
    print(f"[ {ending:>8} ] {name} (0 ms)", flush=True)
sys.exit(failed)
"""
# The same for rows. Wick's own copy moves 2,000 GB/s, and each row 1,500.
GOOGLE_BENCHMARK = """
import json, re, sys
flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
if "--benchmark_list_tests" in flags:
    print(*NAMES, sep="\\n")
    sys.exit()
rows, is_broken = [], False
for name in filter(re.compile(flags["--benchmark_filter"]).search, NAMES):
    if "crashes" in name:
        open(flags["--benchmark_out"], "w").write(json.dumps({"benchmarks": [*rows, {"name": name}]}, indent=2)[:-12])
        sys.exit(9)
    is_broken |= "sticky" in name
    figures = {"real_time": 2, "bytes": 1.5e12, "peak%": 75}
    rows.append({"name": name, **({"error_occurred": True, "error_message": "broken"} if is_broken else figures)})
open(flags["--benchmark_out"], "w").write(json.dumps({"benchmarks": rows}, indent=2))
"""


def shell(script, patience=math.inf):
    return Job(script, ["sh", "-c", script], patience=patience)


def job_stage(script, seconds=600):
    def body(session):
        [outcome] = session.run(shell(script))
        return Finding(Verdict.FAILED if outcome.problem else Verdict.PASSED, outcome.problem)

    return Stage(script, seconds, body, is_elastic=False)


class InBundle(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.write("glibc.txt", "2.9\n")
        self.write("cuda.txt", "13\n")
        (self.folder / "bin").mkdir()

    def write(self, name, text=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name, source, names=()):
        self.write(f"bin/{name}", f"#!{sys.executable} -S\nNAMES = {list(names)}\n{source}").chmod(0o755)

    def session(self):
        return Session(self.folder, self.folder, self.folder, dict(os.environ), deadline=time.monotonic() + 600)

    def report(self, folder=""):
        return (self.folder / folder / "report.md").read_text()

    def run_script(self, *words):
        for script in HERE.glob("*.py"):
            shutil.copy(script, self.folder)
        command = [sys.executable, f"{self.folder}/run.py", f"{self.folder}/out", *words]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class Jobs(InBundle):
    def test_each_kind_of_failure_is_told_and_the_rest_run(self):
        jobs = [shell("echo why; exit 3"), shell("kill -9 $$"), Job("", [self.folder / "absent"])]
        jobs += [shell("sleep 3600", patience=0.1), shell("echo fine")]
        failed, killed, absent, hung, fine = run_jobs(jobs, os.environ, time.monotonic() + 60, workers=1)
        self.assertEqual((failed.problem, failed.output), ("ended with 3", "why\n"))
        self.assertIn("signal 9", killed.problem)
        self.assertIn("could not start", absent.problem)
        self.assertEqual(hung.problem, "was stopped after 0.1 silent seconds")
        self.assertEqual((fine.problem, fine.output), ("", "fine\n"))

    def pipe(self):
        """It ends when the child that holds it does."""
        path = self.folder / "pipe"
        os.mkfifo(path)
        reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        return path, lambda: self.assertEqual(select.select([reader], [], [], 60)[0], [reader])

    def test_the_deadline_kills_a_job_with_its_children_and_starts_no_other(self):
        pipe, check_closed = self.pipe()
        jobs = [shell(f"trap '' TERM; echo begun; sleep 3600 >'{pipe}' & wait"), shell("true")]
        hung, unstarted = run_jobs(jobs, os.environ, time.monotonic() + 2, workers=1)
        self.assertEqual((hung.problem, hung.output), ("was stopped at the deadline", "begun\n"))
        self.assertEqual(unstarted.problem, "had not started by the deadline")
        check_closed()

    def test_a_job_that_ends_leaves_no_child_behind(self):
        pipe, check_closed = self.pipe()
        run_jobs([shell(f"exec >'{pipe}'; sleep 100 &")], os.environ, time.monotonic() + 600, workers=1)
        check_closed()


class Budget(InBundle):
    def plan(self, *words):
        return run.plan(run.make_parser().parse_args(["out", *words]))

    def test_the_default_and_every_group_and_stage_fit_530_seconds(self):
        for words in [(), *(("--stages", name) for name in [*stages.GROUPS, *(s.name for s in stages.STAGES)])]:
            with self.subTest(words):
                chosen, seconds = self.plan(*words)
                self.assertEqual(seconds, 530)
                self.assertLessEqual(sum(stage.seconds for stage in chosen), 530)

    def test_every_run_begins_with_stages_that_cannot_take_a_minute(self):
        first, _ = self.plan("--stages", "first")
        self.assertLess(sum(stage.seconds for stage in first), 60)
        self.assertFalse(any(stage.is_elastic for stage in first))
        self.assertEqual(self.plan()[0][:2], first)

    def test_the_manuals_commands_fit_and_its_plan_leaves_three_of_30_minutes_spare(self):
        page = (HERE / "../../docs/gpu-bundle.md").read_text()

        def budgets(text):
            commands = re.findall(r"^python3 \S*run\.py \S+(.*)", text, re.MULTILINE)
            return [self.plan(*shlex.split(command, comments=True))[1] for command in commands]

        self.assertLessEqual(max(budgets(page)), 530)
        visit = budgets(page.partition("## A plan for 30 minutes")[2].partition("\n## ")[0])
        self.assertGreater(len(visit), 2)
        self.assertLessEqual(sum(visit), 27 * 60)
        for name in stages.GROUPS:
            self.assertIn(f"| `{name}` | {stages.total(stages.choose([name]))} |", page)

    def test_a_choice_that_cannot_fit_or_is_unknown_is_refused_at_once(self):
        for words, message in [
            (("--stages", "speed,tests"), "the stages need --seconds 940, but have 530"),
            (("--seconds", "60"), "the stages need --seconds 520, but have 60"),
            (("--stages", "smoke,sped"), "no stage or group 'sped'"),
            (("--data", "absent"), "--data: absent is not there"),
        ]:
            result = self.run_script(*words)
            self.assertEqual(result.returncode, 2)
            self.assertIn(message, result.stderr)
            self.assertFalse((self.folder / "out").exists())

    def test_a_stage_may_take_spare_time_but_never_a_later_stages(self):
        clock, given = [0], []

        def use_all(session):
            given.append(session.deadline - clock[0])
            clock[0] = session.deadline
            return Finding(Verdict.PASSED, "")

        elastic = Stage("", 20, use_all)
        with mock.patch.object(time, "monotonic", lambda: clock[0]):
            self.session().take([replace(elastic, is_elastic=False), elastic, elastic], 100)
            # One second is kept for killing.
            self.assertEqual(given, [20, 59, 20])
            self.session().take([elastic, elastic], 40)
            self.assertEqual(given[3:], [20, 19])

    def test_a_bundle_of_38_mebibytes_is_refused(self):
        shutil.copy("/bin/true", self.folder / "bin")
        command = ["cmake", f"-DFOLDER={self.folder}", "-DOBJDUMP=objdump", "-P", f"{HERE}/seal.cmake"]
        for mebibytes, status in ((37, 0), (38, 1)):
            os.truncate(self.write("ballast"), mebibytes << 20)
            self.assertEqual(subprocess.run(command, capture_output=True, check=False).returncode, status)


class Stages(InBundle):
    def test_a_stage_that_fails_hangs_or_throws_does_not_stop_the_next(self):
        throws = Stage("throws", 1, lambda _: json.loads("{"))
        chosen = [job_stage("false"), job_stage("sleep 3600", 0.1), throws, job_stage("echo last")]
        self.assertFalse(self.session().take(chosen, 3600))
        for text in ("1 passed, 3 failed", "stopped at the deadline", "JSONDecodeError"):
            self.assertIn(text, self.report())
        self.assertIn("\nlast\n", (self.folder / "log.txt").read_text())

    def test_a_failed_probe_stops_the_run_and_no_test_takes_the_gpus_place(self):
        self.program("wick-device", "raise SystemExit('there is no driver')")
        self.program("ops_tests", GOOGLE_TEST, ["B/cpu_float32"])
        self.assertEqual(self.run_script().returncode, 1)
        self.assertIn("There is no usable GPU: there is no driver", self.report("out"))
        self.assertIn("| suites | no result |", self.report("out"))
        self.assertNotIn("ops_tests", (self.folder / "out/log.txt").read_text())

    def test_a_killed_run_leaves_its_report(self):
        self.program("wick-device", "print('a card')")
        self.assertEqual(self.run_script("--command", "kill -9 $PPID").returncode, -9)
        self.assertRegex(self.report("out"), r"(?s)had not ended, and was in `command`.*\| probe \| passed .* a card")

    def test_a_command_finds_the_programs_and_has_a_cache_of_its_own(self):
        self.program("wick-device", "import os; print(os.environ['XDG_CACHE_HOME'])")
        self.assertEqual(self.run_script("--command", "wick-device").returncode, 0)
        self.assertRegex(self.report("out"), "## command\n\n```\n.*/wick-bundle-")

    def test_nothing_runs_on_too_old_a_glibc(self):
        self.write("glibc.txt", "2.100\n")
        self.assertEqual(self.run_script("--cpu").returncode, 1)
        self.assertIn("needs glibc 2.100", self.report("out"))
        self.assertIn("0 passed, 1 failed, 0 skipped", self.report("out"))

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

    def test_pips_libraries_for_the_same_cuda_come_first_and_torchvisions_nvjpeg_is_found(self):
        # No host has this version, so only what is made here can be found.
        self.write("cuda.txt", "99\n")
        self.write("site/torchvision/__init__.py")
        nvjpeg = self.write("site/torchvision.libs/libnvjpeg.36e11081.so.99")
        shutil.copy(re.findall(r"/\S*/libm\.so\S*", Path("/proc/self/maps").read_text())[0], nvjpeg)
        cublas = self.write("site/nvidia/cublas/lib/libcublasLt.so.98")
        self.stack.enter_context(mock.patch.object(sys, "path", [str(self.folder / "site")]))
        self.program("cuda_tests", GOOGLE_TEST, ["Fails"])
        session = self.session()
        self.assertEqual(suites.decode_jpegs(session).verdict, Verdict.SKIPPED)
        session.environment["LD_LIBRARY_PATH"] = path = host.library_path(self.folder, self.folder)
        self.assertNotIn(str(cublas.parent), path)
        self.assertIn(f"nvJPEG is {nvjpeg}. 0 passed", suites.decode_jpegs(session).summary)
        cublas.rename(cublas.with_suffix(".99"))
        self.assertEqual(host.library_path(self.folder, self.folder / "bin").split(":")[0], str(cublas.parent))


class Tests(InBundle):
    def finding(self, *names, program="ops_tests", patience=600):
        self.program(program, GOOGLE_TEST, names)
        return suites.run_plan(self.session(), suites.Plan([suites.Suite(program, "*")], [], patience))

    def test_only_a_test_that_passed_on_the_gpu_passes_a_stage(self):
        self.assertEqual(self.finding("B/cuda_float32", "DISABLED_Fails").verdict, Verdict.PASSED)
        self.assertEqual(self.finding("B", program="cuda_tests").verdict, Verdict.PASSED)
        self.assertEqual(self.finding().verdict, Verdict.FAILED)
        self.assertEqual(self.finding("B/cpu_float32").verdict, Verdict.FAILED)
        self.assertEqual(self.finding("Skips", program="cuda_tests").verdict, Verdict.FAILED)

    def test_a_crash_or_a_sticky_error_hides_no_other_test_and_blames_none(self):
        finding = self.finding("A", "Sticky", "B", "Crashes", "C", "Fails", "Skips", "D", program="cuda_tests")
        self.assertEqual(finding.verdict, Verdict.FAILED)
        self.assertIn("| cuda_tests | 4 | 4 | 3 | 1 | 0 |", finding.details)
        self.assertIn("A.Sticky: failed\nA.Crashes: unfinished\nA.Fails: failed\n", finding.details)

    def test_a_test_that_hangs_hides_no_other(self):
        finding = self.finding("Hangs", "A", program="cuda_tests", patience=3)
        self.assertIn("| cuda_tests | 1 | 1 | 1 | 0 | 0 |", finding.details)

    def test_a_bundle_of_one_program_runs_it_and_names_the_rest(self):
        self.program("ops_tests", GOOGLE_TEST, ["B/cuda_float32"])
        self.assertEqual(suites.run_plan(self.session(), suites.COLLECTIVES).verdict, Verdict.SKIPPED)
        finding = suites.run_plan(self.session(), suites.SMOKE)
        self.assertEqual(finding.verdict, Verdict.PASSED)
        self.assertIn("This bundle has no cuda_tests", finding.summary)

    def test_a_sanitizer_passes_finds_a_fault_cannot_start_or_refuses_the_device(self):
        self.program("ops_tests", GOOGLE_TEST, ["B/cuda_float32"])
        self.stack.enter_context(mock.patch.dict(os.environ, PATH=str(self.folder / "bin")))
        runs = "import subprocess, sys; sys.argv[-2].startswith('--gtest') and subprocess.run(sys.argv[-3:])\n"
        for source, verdict, text in [
            (runs, Verdict.PASSED, "1 passed"),
            (runs + "sys.exit(99)", Verdict.FAILED, "ended with 99"),
            ("", Verdict.FAILED, "1 not run"),
            ("print('Error: Device not supported')", Verdict.SKIPPED, "does not support"),
        ]:
            self.program("compute-sanitizer", source)
            for stage in (suites.memcheck, suites.racecheck):
                finding = stage(self.session())
                self.assertEqual(finding.verdict, verdict)
                self.assertIn(text, finding.summary)


class Measurements(InBundle):
    def test_rows_are_shares_of_the_faster_copy_and_one_that_fails_hides_no_other(self):
        names = [f"cuda/{name}/fp32/manual_time" for name in ("a", "sticky", "b", "crashes", "c", "conv/d")]
        self.program("wick-bench", GOOGLE_BENCHMARK, ["cpu/a/fp32/manual_time", *names])
        for copy, share in ((3e12, 50), (1e12, 75)):
            self.write("bench/pytorch/bandwidth.py", f"print('bytes a second: {copy:.0f}')")
            finding = benchmarks.benchmark(self.session(), products=False)
            self.assertEqual(finding.verdict, Verdict.FAILED)
            good = f"2.0 us, 1,500 GB/s, {share}%"
            cells = [good, "FAILED: broken", good, "FAILED: wick-bench ended with 9", good]
            self.assertEqual(re.findall(r"\| \w+/\w+ \| (.*) \|", finding.details), cells)

    def test_a_net_whose_capture_fails_hides_no_other(self):
        times = json.dumps({"plain": {"host": 1, "step": 2}, "captured": {"host": 3, "step": 4}})
        self.program("wick-bench-capture", f"import sys; assert 'mnist' not in sys.argv; print({times!r})")
        finding = benchmarks.time_captures(self.session())
        self.assertEqual(finding.verdict, Verdict.FAILED)
        self.assertIn("| resnet50 | 1.000 | 3.000 | 2.000 | 4.000 |", finding.details)

    def test_a_comparison_asks_for_the_gpu_and_keeps_what_it_had_when_it_died(self):
        self.stack.enter_context(mock.patch.object(comparisons, "lacking_packages", lambda: None))
        self.program("wick-pets", "")
        self.assertIn("no data", comparisons.measure(self.session(), "survey", "pets").summary)
        source = (
            "import sys; open(sys.argv[sys.argv.index('--out') + 1], 'w').write(f'ratios\\n\\n{sys.argv}'); exit(9)"
        )
        self.write("bench/compare.py", source)
        self.write("data")
        finding = comparisons.measure(self.session(), "survey", "pets")
        self.assertEqual((finding.verdict, finding.summary), (Verdict.FAILED, "compare.py ended with 9. ratios"))
        self.assertRegex(finding.details, "'--device', 'cuda'.*'--precision', 'bf16,tf32']")


if __name__ == "__main__":
    unittest.main()
