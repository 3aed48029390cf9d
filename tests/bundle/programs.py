"""The stages that run wick-bench, and the recipes beside their twins."""

import importlib.util
import json
import sys
from collections.abc import Sequence
from typing import Any

from jobs import Job
from session import Finding, Session, Verdict, fenced, table

ARITHMETICS = ("fp32", "tf32", "bf16", "fp32_cudnn")


def read_rows(text: str) -> list[dict[str, Any]]:
    """The rows of Google Benchmark's JSON, also from a file that was cut off."""
    rows = []
    for part in text.partition('"benchmarks": [')[2].split("\n    {\n")[1:]:
        try:
            rows.append(json.JSONDecoder().raw_decode("{" + part)[0])
        except json.JSONDecodeError:
            break
    return rows


def tabulate(rows: list[dict[str, Any]]) -> str:
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        name, _, arithmetic = row["name"].removesuffix("/manual_time").rpartition("/")
        if row.get("error_occurred"):
            cell = f"FAILED: {row['error_message']}"
        else:
            rate = f"{row['FLOP'] / 1e12:.3g} TFLOP/s" if "FLOP" in row else f"{row['bytes'] / 1e9:,.0f} GB/s"
            cell = f"{row['real_time']:,.1f} us, {rate}"
        cells.setdefault(name, {})[arithmetic] = cell
    return table(
        ["Row", *ARITHMETICS], [[name, *(row.get(key, "") for key in ARITHMETICS)] for name, row in cells.items()]
    )


def benchmark(session: Session, *flags: str) -> Finding:
    path = session.out / "benchmarks.json"
    [outcome] = session.run(Job("wick-bench", [session.program("wick-bench"), f"--benchmark_out={path}", *flags]))
    rows = read_rows(path.read_text()) if path.exists() else []
    if outcome.problem or not rows:
        details = tabulate(rows) if rows else fenced(outcome.output)
        return Finding(Verdict.FAILED, f"wick-bench {outcome.problem or 'ended'} after {len(rows)} rows", details)
    return Finding(Verdict.PASSED, f"{len(rows)} rows, also in benchmarks.json", tabulate(rows))


def benchmark_gpu(session: Session) -> Finding:
    """Convolutions only in TF32, the GPU's default: all three arithmetics would take three times as many plans."""
    return benchmark(session, "--benchmark_filter=-^cpu/|/conv/.*/(fp32|bf16)", "--benchmark_min_time=0.02")


def benchmark_cpu(session: Session) -> Finding:
    """Shows that every row runs. One call on a batch of 2 is no measurement, so the report shows no times."""
    finding = benchmark(session, "--benchmark_filter=^cpu/", "--benchmark_min_time=0", "--batch=2")
    return Finding(finding.verdict, finding.summary) if finding.verdict is Verdict.PASSED else finding


def compare(session: Session, check: str, device: str, only: Sequence[str] = ()) -> Finding:
    """Every recipe that has a twin, or `only` these."""
    missing = [
        name for name in ("torch", "torchvision", "numpy", "safetensors") if importlib.util.find_spec(name) is None
    ]
    if missing:
        return Finding(Verdict.SKIPPED, f"{sys.executable} lacks {', '.join(missing)}")
    bench = session.bundle / "bench"
    scripts = [path.stem for path in sorted((bench / "pytorch").glob("*.py"))]
    recipes = only or [name for name in scripts if session.program(f"wick-{name}").exists()]
    flags = ["--generated", "--build", str(session.bundle), "--device", device]
    outcomes = session.run(
        *(Job(f"{check} of {name}", [sys.executable, bench / "compare.py", check, name, *flags]) for name in recipes),
        # What is timed has the machine to itself.
        workers=1 if check == "speed" else None,
    )
    summary = "; ".join(f"{outcome.job.name} {outcome.problem or 'holds'}" for outcome in outcomes)
    details = "\n\n".join(f"{outcome.job.name}\n\n{fenced(outcome.output)}" for outcome in outcomes)
    passed = outcomes and not any(outcome.problem for outcome in outcomes)
    return Finding(Verdict.PASSED if passed else Verdict.FAILED, summary or "The bundle has no twins", details)
