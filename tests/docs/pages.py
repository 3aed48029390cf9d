"""Reads as much Markdown as the manual uses: fenced blocks, `#` headings and inline links."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FENCED = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ +(.*)$", re.MULTILINE)
CODE_SPAN = re.compile(r"`[^`\n]*`")
TARGET = re.compile(r"\]\(([^)\s]+)[^)]*\)")


class Block(NamedTuple):
    line: int
    text: str


class Link(NamedTuple):
    line: int
    target: str


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def cpp_blocks(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [Block(line_at(text, block.start(2)), block[2]) for block in FENCED.finditer(text) if block[1] == "cpp"]


def prose(page: Path) -> str:
    """The page with empty lines in place of its fenced blocks."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), page.read_text(encoding="utf-8"))


def links(page: Path) -> Iterator[Link]:
    text = CODE_SPAN.sub("", prose(page))
    return (Link(line_at(text, link.start()), link[1]) for link in TARGET.finditer(text))


def anchors(page: Path) -> set[str]:
    """By GitHub's rule, which numbers the repeats of a heading."""
    found: set[str] = set()
    for heading in HEADING.findall(prose(page)):
        anchor = plain = re.sub(r"[^\w -]", "", TARGET.sub("", heading)).strip().lower().replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{plain}-{repeats}"
        found.add(anchor)
    return found
