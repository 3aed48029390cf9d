"""Checks the Markdown's relative links, and that docs/api.md links to exactly the public headers.

The arguments are the source tree and the public headers' tree.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pages import anchors, links


def all_pages(root: Path) -> Iterator[Path]:
    yield from sorted(root.glob("*.md"))
    for top in sorted(root.iterdir()):
        if top.is_dir() and not top.name.startswith((".", "build-")) and not (top / "CMakeCache.txt").exists():
            yield from sorted(top.rglob("*.md"))


def broken_links(page: Path) -> Iterator[str]:
    for line, target in links(page):
        url = urlsplit(target)
        if url.scheme:
            continue
        path = page.parent / unquote(url.path) if url.path else page
        if not path.exists():
            yield f"{page}:{line}: {target}: there is no such file"
        elif url.fragment and path.suffix == ".md" and url.fragment not in anchors(path):
            yield f"{page}:{line}: {target}: there is no such heading"


def header_faults(page: Path, public: set[str]) -> Iterator[str]:
    named = {target.removeprefix("../") for _, target in links(page) if target.endswith(".h")}
    yield from (f"{page}: it has no link to the public header {header}" for header in sorted(public - named))
    yield from (f"{page}: {header} is not public" for header in sorted(named - public))


def main() -> int:
    root, public_tree = map(Path, sys.argv[1:])
    public = {path.relative_to(public_tree).as_posix() for path in public_tree.rglob("*.h")}
    problems = [problem for page in all_pages(root) for problem in broken_links(page)]
    problems += header_faults(root / "docs/api.md", public)
    print("\n".join(problems) or f"Every link resolves, and the {len(public)} public headers are listed.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
