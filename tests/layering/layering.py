"""Checks that each folder includes only what it may. The arguments are the source tree and the public headers' tree."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself, what it stands on, and what that stands on.
STANDS_ON: dict[str, list[str]] = {
    "base": [],
    "fetch": ["base"],
    "tensor": ["fetch"],
    "graph": ["tensor"],
    "autograd": ["graph"],
    "ops": ["autograd"],
    "nn": ["ops"],
    "optim": ["ops"],
    "data": ["ops"],
    "dist": ["nn", "optim", "data"],
    "train": ["dist"],
    "cli": ["train"],
}
# These see Wick as its users do.
USERS = {"recipes", "examples"}
UNRESTRICTED = {"tests", "bench"}

SUFFIXES = {".h", ".cpp", ".cuh", ".cu"}
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
STANDARD_HEADER = re.compile(r"[a-z_]+")


def reach(folder: str) -> set[str]:
    return {folder}.union(*(reach(below) for below in STANDS_ON[folder]))


def fault(source: str, bracket: str, target: str, public: set[str]) -> str | None:
    """Why `source` may not include `target`, if it may not."""
    folder = source.partition("/")[0]
    if not target.startswith("wick/"):
        if source in public and not (bracket == "<" and STANDARD_HEADER.fullmatch(target)):
            return "a public header includes only the standard library and other public headers"
        if bracket == '"' and (folder not in USERS or "/" in target):
            return 'the project\'s headers are included as "wick/FOLDER/NAME.h"'
        return None

    header = target.removeprefix("wick/")
    if ".." in header.split("/"):
        return "a path must not climb out of its folder"
    if (source in public or folder in USERS) and header not in public:
        return "that header is not public"
    if folder in STANDS_ON and header.partition("/")[0] not in reach(folder):
        return f"{folder}/ does not stand on it"
    return None


def sources(root: Path) -> Iterator[Path]:
    for top in sorted(root.iterdir()):
        if top.name.startswith((".", "build-")) or top.name in UNRESTRICTED or (top / "CMakeCache.txt").exists():
            continue
        yield from (path for path in [top, *sorted(top.rglob("*"))] if path.suffix in SUFFIXES)


def violations(root: Path, public: set[str]) -> Iterator[str]:
    for path in sources(root):
        source = path.relative_to(root).as_posix()
        folder, slash, _ = source.partition("/")
        if slash and folder not in STANDS_ON.keys() | USERS:
            yield f"{source}: {folder}/ has no place in the table of layers"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            if (include := INCLUDE.match(line)) and (reason := fault(source, include[1], include[2], public)):
                yield f"{source}:{number}: {include[2]}: {reason}"


def main() -> int:
    root, public_tree = map(Path, sys.argv[1:])
    public = {path.relative_to(public_tree).as_posix() for path in public_tree.rglob("*.h")}
    problems = list(violations(root, public)) if public else [f"{public_tree} holds no headers"]
    print("\n".join(problems) or "Every include is allowed.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
