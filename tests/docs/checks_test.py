"""Runs extract.py and links.py on small trees, to show what they find and that they can fail."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


class Checks(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)

    def run_on(self, files, script, *arguments):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        command = [sys.executable, "-B", str(Path(__file__).resolve().with_name(script)), *arguments]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)

    def check_links(self, changes):
        files = {
            "tree/README.md": "",
            "tree/a.h": "",
            "tree/docs/api.md": "# A run's `wick-log`\n[a](../a.h)\n## Twice\n## Twice\n```sh\n# Comment\n```\n",
            "public/a.h": "",
        }
        return self.run_on(files | changes, "links.py", "tree", "public")

    def test_good_links_pass_and_code_is_no_link(self):
        page = "[a](docs/api.md#a-runs-wick-log) [`b`](docs/api.md#twice-1) [c](docs) [d](https://example.org/x)\n"
        result = self.check_links({"tree/README.md": page + "`[](int x)`\n```cpp\n[](int x) {};\n```\n"})
        self.assertEqual(result.returncode, 0, result.stdout)

    def test_each_fault_is_named(self):
        for changes, message in [
            ({"tree/README.md": "\n![a](gone.svg)"}, "README.md:2: gone.svg: there is no such file"),
            ({"tree/README.md": "[a](#gone)"}, "#gone: there is no such heading"),
            ({"tree/README.md": "[a](docs/api.md#comment)"}, "#comment: there is no such heading"),
            ({"tree/docs/api.md": ""}, "no link to the public header a.h"),
            ({"tree/docs/api.md": "[a](../a.h) [b](../b.h)", "tree/b.h": ""}, "b.h is not public"),
        ]:
            with self.subTest(message):
                result = self.check_links(changes)
                self.assertEqual(result.returncode, 1)
                self.assertIn(message, result.stdout)

    def test_programs_and_their_headers_are_extracted(self):
        blocks = ["int main() {}", "f();", "// net.h\nint f();", "// run.cpp\nint main(int, char**) {}"]
        page = "".join(f"```cpp\n{block}\n```\n" for block in blocks)
        result = self.run_on({"page.md": page}, "extract.py", "out", "page.md")
        self.assertEqual(result.stdout, "out/page/1.cpp;out/page/run.cpp")
        self.assertEqual((self.root / "out/page/net.h").read_text(), '#line 8 "page.md"\n// net.h\nint f();\n')

    def test_finding_no_program_fails(self):
        result = self.run_on({"page.md": "```cpp\nf();\n```\n"}, "extract.py", "out", "page.md")
        self.assertEqual(result.returncode, 1)
        self.assertIn("No page has a complete program", result.stderr)


if __name__ == "__main__":
    unittest.main()
