"""Runs commands side by side until a deadline. Whatever they do, it returns by then, with a result for each."""

import contextlib
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

POLL_SECONDS = 0.02
# For all killed processes together. One that is stuck in a driver may never end.
KILL_SECONDS = 1


@dataclass(frozen=True)
class Job:
    name: str
    command: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    # It is taken to hang, and is killed, once it has printed nothing for this many seconds.
    patience: float = math.inf


@dataclass(frozen=True)
class Outcome:
    job: Job
    # None if it was stopped, or never started.
    status: int | None
    # Empty after a success.
    problem: str
    output: str = ""


@dataclass
class Started:
    process: subprocess.Popen[bytes]
    # A file, not a pipe: it cannot fill up, and reading it does not wait for a stray child.
    output: IO[bytes]
    printed: int = 0
    last_heard: float = field(default_factory=time.monotonic)

    def silent_seconds(self) -> float:
        if (printed := os.fstat(self.output.fileno()).st_size) != self.printed:
            self.printed, self.last_heard = printed, time.monotonic()
        return time.monotonic() - self.last_heard

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def text(self) -> str:
        self.output.seek(0)
        return self.output.read().decode(errors="replace")

    def stopped(self, job: Job, why: str, until: float) -> Outcome:
        self.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, until - time.monotonic()))
        return Outcome(job, None, f"was stopped {why}", self.text())

    def ended(self, job: Job, status: int) -> Outcome:
        # A child that it left behind would keep the GPU busy.
        self.kill()
        text = self.text()
        if status < 0:
            return Outcome(job, status, f"was ended by signal {-status} ({signal.strsignal(-status)})", text)
        return Outcome(job, status, f"ended with {status}" if status else "", text)


def start(job: Job, environment: Mapping[str, str], output: IO[bytes]) -> Started:
    process = subprocess.Popen(
        job.command,
        env={**environment, **job.variables},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    return Started(process, output)


def run_jobs(jobs: Sequence[Job], environment: Mapping[str, str], deadline: float, workers: int) -> list[Outcome]:
    """`deadline` is on the clock of time.monotonic(). A job's children are killed with it."""
    outcomes = [Outcome(job, None, "had not started by the deadline") for job in jobs]
    waiting = list(range(len(jobs)))
    running: dict[int, Started] = {}
    with contextlib.ExitStack() as files:
        try:
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < workers:
                    i = waiting.pop(0)
                    try:
                        running[i] = start(jobs[i], environment, files.enter_context(tempfile.TemporaryFile()))
                    except OSError as error:
                        outcomes[i] = Outcome(jobs[i], None, f"could not start: {error}")
                time.sleep(POLL_SECONDS)
                for i, started in list(running.items()):
                    if (status := started.process.poll()) is not None:
                        outcomes[i] = running.pop(i).ended(jobs[i], status)
                    elif started.silent_seconds() > jobs[i].patience:
                        why = f"after {jobs[i].patience:g} silent seconds"
                        outcomes[i] = running.pop(i).stopped(
                            jobs[i], why, min(time.monotonic() + KILL_SECONDS, deadline)
                        )
        finally:
            for started in running.values():
                started.kill()
        until = time.monotonic() + KILL_SECONDS
        for i, started in running.items():
            outcomes[i] = started.stopped(jobs[i], "at the deadline", until)
    return outcomes
