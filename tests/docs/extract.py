"""Writes the complete programs of Markdown pages into FOLDER/PAGE/, and prints their paths as a CMake list.

The arguments are the folder and the pages. A program is a cpp block with a `main`. A block whose first line is
`// NAME.cpp` or `// NAME.h` gets that name, so a program can include a header from its page; others are numbered.
"""

import re
import sys
from pathlib import Path

from pages import cpp_blocks

MAIN = re.compile(r"\b(int|auto)\s+main\s*\(")
FILE_NAME = re.compile(r"// (\w+\.(?:cpp|h))\b")


def sources(page: Path) -> dict[str, str]:
    files: dict[str, str] = {}
    for line, text in cpp_blocks(page):
        named = FILE_NAME.match(text)
        if MAIN.search(text) or (named and named[1].endswith(".h")):
            name = named[1] if named else f"{len(files) + 1}.cpp"
            if name in files:
                sys.exit(f"{page}:{line}: an earlier block is also called {name}")
            # The compiler's messages then point into the page.
            files[name] = f'#line {line} "{page}"\n{text}'
    return files


def main() -> None:
    folder, *pages = map(Path, sys.argv[1:])
    files = {folder / page.stem / name: text for page in pages for name, text in sources(page).items()}
    for path, text in files.items():
        # An unchanged file keeps its date, and so is not built again.
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    programs = [str(path) for path in files if path.suffix == ".cpp"]
    if not programs:
        sys.exit("No page has a complete program.")
    print(";".join(programs), end="")


if __name__ == "__main__":
    main()
