"""Shows that the bound on the speed-up is Amdahl's, and that a real program's loops are counted."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))
import generated
import parallelism

ROOT = Path(__file__).resolve().parents[2]


def event(name, start, length, detail="", overhead=0, thread=1):
    return {"name": name, "ts": start, "dur": length, "tid": thread, "overhead": overhead, "args": {"detail": detail}}


class Parallelism(unittest.TestCase):
    def test_the_bound_is_amdahls(self):
        events = [
            event("step", 0, 20_500),
            event("wait for the loader", 0, 4000),
            event("conv2d", 4000, 9500, "small"),
            event("parallel loop", 4000, 8000, "40 in 4", overhead=500),
            event("library", 5000, 1000),
            event("backward", 13_500, 7000),
            event("conv2d", 13_500, 7000),
            event("parallel loop", 13_500, 3000, "9 in 8"),
            event("library", 16_500, 4000),
            event("parallel loop", 5000, 1000, "8 in 8", thread=2),
        ]
        text = re.sub(" +", " ", parallelism.report(parallelism.nest(events), cores=8, most_rows=9))
        # 16 ms become 1 + 8 / 4 + 3 * 2 / 9 + 4 / 8.
        self.assertIn("at most 3.8 times", text)
        self.assertIn(" 1.875 9.000 11% 89% 0% 1 3.0 small: conv2d", text)
        self.assertIn(" 0.292 7.000 0% 0% 57% 2 6.0 backward: conv2d", text)

    def test_a_recipe_cuts_its_loops_for_the_cores_that_are_asked_for(self):
        with tempfile.TemporaryDirectory() as data:
            generated.SETS["mnist"](Path(data))
            program = [str(ROOT / "build/bin/wick-mnist"), "--data", data, "--model", "module"]
            script = [sys.executable, str(ROOT / "bench/parallelism.py"), "--cores"]
            one, many = (subprocess.check_output([*script, cores, *program], text=True) for cores in ("1", "16"))
        self.assertIn("at most 1.0 times", one)
        self.assertRegex(many, r"\d+% +[1-9]\d+ +\S+  the whole step")
