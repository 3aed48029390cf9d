"""The stages that time single ops and single steps."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from jobs import Job
from session import Finding, Session, Verdict, absent, fenced, table

Row = dict[str, Any]

ARITHMETICS = ("fp32", "tf32", "bf16", "fp32_cudnn")
PRODUCT = re.compile(r"\w+/(conv|linear)/")
# Float32 convolutions without tensor cores are no recipe's default on a GPU. A rehearsal skips the largest layers.
LEFT_OUT = re.compile("cuda/conv/.*/fp32/|cpu/conv/(finetune|pets)/")
# Their names go into one regular expression, which must stay short.
ROWS_IN_A_PROCESS = 120
# A recipe's net, its images' side and its batch.
STEPS = (("mnist", 28, 128), ("resnet18", 32, 512), ("cifar_resnet18", 32, 64), ("resnet50", 224, 256))


def read_rows(text: str) -> list[Row]:
    """The rows of Google Benchmark's JSON, also from a file that was cut off."""
    rows = []
    for part in text.partition('"benchmarks": [')[2].split("\n    {\n")[1:]:
        try:
            rows.append(json.JSONDecoder().raw_decode("{" + part)[0])
        except json.JSONDecodeError:
            break
    return rows


def time_rows(session: Session, waiting: list[str]) -> list[Row]:
    """A CUDA error can outlast its row, so the rows after one that fails, crashes or hangs get a new process."""
    path, rows = session.scratch / "rows.json", list[Row]()
    flags = ["--benchmark_min_time=0.02"] if session.on_gpu else ["--benchmark_min_time=0", "--batch=2"]
    while waiting and session.seconds_left() > 0:
        names = waiting[:ROWS_IN_A_PROCESS]
        path.write_text("")
        command = [str(session.program("wick-bench")), f"--benchmark_filter=^({'|'.join(names)})$", *flags]
        [outcome] = session.run(Job("wick-bench", [*command, f"--benchmark_out={path}"], patience=30))
        read = {row["name"]: row for row in read_rows(path.read_text())}
        for name in names:
            why = f"wick-bench {outcome.problem or 'left it out'}"
            rows.append(read.get(name, {"name": name, "error_occurred": True, "error_message": why}))
            waiting = waiting[1:]
            if rows[-1].get("error_occurred"):
                break
    return rows + [{"name": name, "error_occurred": True, "error_message": "no time was left"} for name in waiting]


def tabulate(rows: Sequence[Row], bandwidth: float) -> str:
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        name, _, arithmetic = row["name"].removesuffix("/manual_time").rpartition("/")
        if row.get("error_occurred"):
            cell = f"FAILED: {row['error_message']}"
        elif "FLOP" in row:
            cell = f"{row['real_time']:,.1f} us, {row['FLOP'] / 1e12:.3g} TFLOP/s, {row['peak%']:.0f}%"
        else:
            cell = f"{row['real_time']:,.1f} us, {row['bytes'] / 1e9:,.0f} GB/s, {row['bytes'] / bandwidth:.0%}"
        cells.setdefault(name, {})[arithmetic] = cell
    columns = [key for key in ARITHMETICS if any(key in row for row in cells.values())]
    return table(["Row", *columns], [[name, *(row.get(key, "") for key in columns)] for name, row in cells.items()])


def measure_bandwidth(session: Session) -> float:
    """By PyTorch's copy, as Wick's is one of the kernels that are judged. It is 0 after a failure."""
    command = [sys.executable, str(session.bundle / "bench/pytorch/bandwidth.py"), session.device]
    [outcome] = session.run(Job("a large copy", [*command, "2048" if session.on_gpu else "1"], patience=30))
    rate = re.search(r"bytes a second: (\d+)", outcome.output)
    return float(rate[1]) if rate else 0


def benchmark(session: Session, products: bool) -> Finding:
    """Convolutions and linear layers, or else the ops whose speed is that of memory."""
    if not session.program("wick-bench").exists():
        return absent("wick-bench")
    [listing] = session.run(Job("wick-bench", [session.program("wick-bench"), "--benchmark_list_tests"]))
    names = [name for name in listing.output.splitlines() if name.startswith(f"{session.device}/")]
    names = [name for name in names if bool(PRODUCT.match(name)) == products and not LEFT_OUT.match(name)]
    if not names:
        return Finding(Verdict.FAILED, f"wick-bench {listing.problem or 'has no rows'}", fenced(listing.output))

    theirs = 0 if products else measure_bandwidth(session)
    rows = time_rows(session, names)
    path = session.out / "benchmarks.json"
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else []) + rows, indent=1))
    ours = max((100 * row["bytes"] / row["peak%"] for row in rows if "bytes" in row), default=0)
    failures = sum(bool(row.get("error_occurred")) for row in rows)
    summary = f"{len(rows) - failures} rows, also in benchmarks.json; {failures} failed. The shares are of "
    if products:
        summary += "a large matrix product"
    else:
        other = f"{theirs / 1e9:,.0f}" if theirs else "it failed"
        summary += f"the faster copy, in GB/s: PyTorch's ({other}) or Wick's ({ours / 1e9:,.0f})"
    return Finding(Verdict.FAILED if failures else Verdict.PASSED, summary, tabulate(rows, max(ours, theirs)))


def time_captures(session: Session) -> Finding:
    program = session.program("wick-bench-capture")
    if not program.exists():
        return absent(program.name)
    jobs = []
    for model, side, batch in STEPS if session.on_gpu else STEPS[:2]:
        flags = ["--model", model, "--image-size", str(side), "--batch-size", str(batch), "--precision", "bf16"]
        flags += [] if session.on_gpu else ["--batch-size", "2", "--steps", "1"]
        jobs.append(Job(model, [program, "--device", session.device, *flags], patience=session.seconds_left() / 2))
    rows, summaries, failures = [], [], []
    for outcome in session.run(*jobs, workers=1):
        name, line = outcome.job.name, re.search(r'^\{"plain".*', outcome.output, re.MULTILINE)
        if outcome.problem or not line:
            summaries.append(f"{name} {outcome.problem or 'printed no times'}")
            failures.append(f"{summaries[-1]}\n\n{fenced(outcome.output)}")
            continue
        times = json.loads(line[0])
        rows.append([name, *(f"{times[way][key]:.3f}" for key in ("host", "step") for way in ("plain", "captured"))])
        summaries.append(f"{name} {rows[-1][2]} against {rows[-1][1]}")
    header = ["Net, in bfloat16", "Host's ms, plain", "Captured", "A step's ms, plain", "Captured"]
    summary = f"The host's ms for a captured step against a plain one: {'; '.join(summaries)}"
    return Finding(
        Verdict.FAILED if failures else Verdict.PASSED, summary, "\n\n".join([table(header, rows), *failures])
    )


def time_decoders(session: Session) -> Finding:
    program = session.program("wick-bench-loading")
    if not program.exists():
        return absent(program.name)
    folder = session.scratch / "decoding"
    count = "8192" if session.on_gpu else "8"
    outcomes = session.run(
        Job("generated.py", [sys.executable, session.bundle / "bench/generated.py", folder, count]),
        Job(program.name, [program, "decoding", folder]),
        workers=1,
    )
    lines = [json.loads(line) for line in re.findall(r'^\{"decode_on_gpu".*', outcomes[-1].output, re.MULTILINE)]
    rows = [["nvJPEG" if line["decode_on_gpu"] else "the CPU", line["epoch"], round(line["rate"])] for line in lines]
    rates = "; ".join(f"{decoder} {rate} in epoch {epoch}" for decoder, epoch, rate in rows)
    failures = [f"{each.job.name} {each.problem}\n\n{fenced(each.output)}" for each in outcomes if each.problem]
    return Finding(
        Verdict.FAILED if failures or not rows else Verdict.PASSED,
        f"Photos of 500 x 375 a second: {rates}",
        "\n\n".join([table(["Decoder asked for", "Epoch", "Photos a second"], rows), *failures]),
    )
