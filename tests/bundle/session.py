"""Takes stages in turn, each with a deadline, and rewrites the report around each, so that a killed run leaves one."""

import enum
import math
import os
import re
import shlex
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jobs import KILL_SECONDS, Job, Outcome, run_jobs

# In characters, for one job and for the whole log. A GPU host may hand back only a few small files.
MOST_LOGGED = 200_000
LOG_ROOM = 12_000_000
MOST_OF_A_COMMAND = 1000


class Verdict(enum.Enum):
    PASSED = "passed"
    FAILED = "FAILED"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    summary: str
    # Markdown.
    details: str = ""


@dataclass(frozen=True)
class Stage:
    name: str
    # What it is sure to get.
    seconds: float
    run: Callable[["Session"], Finding]
    # Whether it may also have the time that no later stage needs.
    is_elastic: bool = True
    # Whether its failure ends the run.
    is_vital: bool = False
    needs_data: bool = False


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


def fenced(text: str, most: int = 6000) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{shortened(text.strip(), most)}\n{fence}"


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(" ".join(str(cell).replace("|", r"\|").split()) for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


@dataclass
class Session:
    bundle: Path
    out: Path
    scratch: Path
    environment: dict[str, str]
    # Otherwise the run is a rehearsal on the CPU, at tiny sizes.
    on_gpu: bool = True
    # The user's data sets.
    data_paths: Sequence[Path] = ()
    workers: int = field(default_factory=lambda: len(os.sched_getaffinity(0)))
    # Of the stage that is running, on the clock of time.monotonic().
    deadline: float = math.inf
    findings: list[tuple[str, float, Finding]] = field(default_factory=list)

    @property
    def device(self) -> str:
        return "cuda" if self.on_gpu else "cpu"

    def program(self, name: str) -> Path:
        return self.bundle / "bin" / name

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, *jobs: Job, workers: int | None = None) -> list[Outcome]:
        """The only way in which a stage may wait for anything."""
        outcomes = run_jobs(jobs, self.environment, self.deadline, workers or self.workers)
        with (self.out / "log.txt").open("a", encoding="utf-8") as log:
            for outcome in outcomes:
                job = outcome.job
                words = [*(f"{name}={value}" for name, value in job.variables.items()), *map(str, job.command)]
                command = shortened(shlex.join(words), MOST_OF_A_COMMAND)
                most = max(MOST_OF_A_COMMAND, min(MOST_LOGGED, (LOG_ROOM - log.tell()) // 20))
                log.write(f"==== {job.name} {outcome.problem or 'succeeded'}\n$ {command}\n")
                log.write(f"{shortened(outcome.output, most)}\n")
        return outcomes

    def take(self, stages: Sequence[Stage], seconds: float) -> bool:
        """Returns, within `seconds`, whether nothing failed."""
        end, left = time.monotonic() + seconds - KILL_SECONDS, list(stages)
        while left:
            self.write_report(f"The run had not ended, and was in `{left[0].name}`", left)
            stage, begin = left.pop(0), time.monotonic()
            spare = end - begin - stage.seconds - sum(later.seconds for later in left)
            self.deadline = min(begin + stage.seconds + (max(0, spare) if stage.is_elastic else 0), end)
            try:
                finding = stage.run(self)
            except Exception:
                finding = Finding(Verdict.FAILED, "The script itself failed", fenced(traceback.format_exc()))
            self.findings.append((stage.name, time.monotonic() - begin, finding))
            print(f"{finding.verdict.value:8} {stage.name}: {finding.summary}", flush=True)
            if stage.is_vital and finding.verdict is Verdict.FAILED:
                break
        verdicts = [finding.verdict for _, _, finding in self.findings]
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict.value.lower()}" for verdict in Verdict)
        self.write_report(f"Stages: {counts}", left)
        print(f"Stages: {counts}. See {self.out / 'report.md'}")
        return Verdict.FAILED not in verdicts

    def write_report(self, headline: str, left: Sequence[Stage]) -> None:
        rows = [(name, f.verdict.value, f"{seconds:.0f}", f.summary) for name, seconds, f in self.findings]
        rows += [(stage.name, "no result", "", "") for stage in left]
        parts = ["# Wick's GPU bundle", f"{headline}. Every command and its output is in `log.txt`."]
        if not self.on_gpu:
            parts.append("**This was a rehearsal. Nothing ran on a GPU, and the figures are no measurements.**")
        parts.append(table(["Stage", "Result", "Seconds", "Summary"], rows))
        parts += [f"## {name}\n\n{finding.details}" for name, _, finding in self.findings if finding.details]
        # A kill in the middle of a write would leave half a report.
        partial = self.out / "report.partial"
        partial.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
        partial.replace(self.out / "report.md")


def absent(program: str) -> Finding:
    return Finding(Verdict.SKIPPED, f"This bundle has no {program}")
