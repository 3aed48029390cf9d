"""Runs the layering check on trees of one file, to show that each rule can fail."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKER = str(Path(__file__).with_name("layering.py"))
PUBLIC = ["wick.h", "tensor/tensor.h", "ops/conv.h", "data/shard.h"]


def check(source, included):
    with tempfile.TemporaryDirectory() as folder:
        files = {f"public/{header}": "" for header in PUBLIC} | {f"tree/{source}": f"#include {included}\n"}
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        command = [sys.executable, CHECKER, f"{folder}/tree", f"{folder}/public"]
        return subprocess.run(command, capture_output=True, text=True, check=False)


class Layering(unittest.TestCase):
    def test_allowed(self):
        for source, included in [
            ("train/run.cpp", '"wick/tensor/check.h"'),
            ("ops/cpu/conv.cpp", "<Eigen/Core>"),
            ("dist/world.cpp", '"wick/data/shard.h"'),
            ("ops/conv.h", "<vector>"),
            ("recipes/mnist.cpp", "<wick/wick.h>"),
            ("cli/main.cpp", "<wick/base/argument_parser.h>"),
        ]:
            with self.subTest(source):
                self.assertEqual(check(source, included).returncode, 0)

    def test_refused(self):
        for source, included, reason in [
            ("tensor/io/file.cpp", '"wick/ops/conv.h"', "tensor/ does not stand on it"),
            ("optim/sgd.cpp", "<wick/nn/module.h>", "optim/ does not stand on it"),
            ("data/loader.cpp", '"wick/dist/world.h"', "data/ does not stand on it"),
            ("fetch/hub.cpp", '"wick/tensor/error.h"', "fetch/ does not stand on it"),
            ("graph/graph.cpp", '"wick/autograd/node.h"', "graph/ does not stand on it"),
            ("tensor/tensor.cpp", '"wick/graph/call.h"', "tensor/ does not stand on it"),
            ("train/run.cpp", '"wick/cli/text.h"', "train/ does not stand on it"),
            ("train/run.cpp", '"wick/wick.h"', "train/ does not stand on it"),
            ("tensor/a.cpp", '"../ops/conv.h"', "wick/FOLDER/NAME.h"),
            ("tensor/a.cpp", '"wick/tensor/../ops/conv.h"', "must not climb"),
            ("recipes/mnist.cpp", '"wick/tensor/check.h"', "not public"),
            ("recipes/mnist.cpp", "<wick/base/argument_parser.h>", "not public"),
            ("base/utf8.cpp", '"wick/fetch/http.h"', "base/ does not stand on it"),
            ("recipes/mnist.cpp", '"../tensor/check.h"', "wick/FOLDER/NAME.h"),
            ("ops/conv.h", '"wick/tensor/check.h"', "not public"),
            ("ops/conv.h", "<Eigen/Core>", "only the standard library"),
            ("wick.h", "<zlib.h>", "only the standard library"),
            ("utils/misc.cpp", "<vector>", "no place in the table"),
        ]:
            with self.subTest(source=source, included=included):
                result = check(source, included)
                self.assertEqual(result.returncode, 1)
                self.assertIn(f"{source}:", result.stdout)
                self.assertIn(reason, result.stdout)


if __name__ == "__main__":
    unittest.main()
