"""The stages that run the recipes beside their PyTorch twins, through bench/compare.py."""

import importlib.util
import sys
from pathlib import Path

from jobs import Job
from session import Finding, Session, Verdict, absent, fenced

RECIPES = ("mnist", "cifar", "pbt", "pets", "finetune", "speedrun")
# For a rehearsal. PyTorch's bfloat16 is very slow on some CPUs, so only the smallest net takes it.
TINY_FLAGS = {
    "mnist": ["--precision", "bf16"],
    "pets": ["--batch-size", "1", "--", "--image-size", "128"],
    "finetune": ["--", "--image-size", "32", "--model", "resnet18"],
    "resnet50": ["--", "--image-size", "32"],
}


def lacking_packages() -> Finding | None:
    names = [name for name in ("torch", "torchvision", "numpy", "safetensors") if not importlib.util.find_spec(name)]
    return Finding(Verdict.SKIPPED, f"{sys.executable} lacks {', '.join(names)}") if names else None


def data_folder(session: Session) -> Path:
    return session.scratch / "data"


def lay_out_data(session: Session) -> Finding:
    if lack := lacking_packages():
        return lack
    partial = data_folder(session).with_suffix(".partial")
    script = session.bundle / "bench/lay_out.py"
    [outcome] = session.run(Job("the data", [sys.executable, script, partial, *session.data_paths]))
    if outcome.problem:
        return Finding(Verdict.FAILED, f"lay_out.py {outcome.problem}", fenced(outcome.output))
    data_folder(session).symlink_to(partial)
    return Finding(Verdict.PASSED, outcome.output.strip())


def compare_job(session: Session, check: str, recipe: str, *flags: str) -> Job:
    device = "cpu" if check == "cores" else session.device
    words = [check, recipe, "--build", str(session.bundle), "--device", device, *flags]
    return Job(f"{check} of {recipe}", [sys.executable, session.bundle / "bench/compare.py", *words])


def check_parity(session: Session) -> Finding:
    # The bundle has no oneDNN, without which the larger recipes take minutes on a CPU.
    wanted = RECIPES if session.on_gpu else RECIPES[:1]
    recipes = [name for name in wanted if session.program(f"wick-{name}").exists()]
    if not recipes:
        return absent("recipe to compare")
    if lack := lacking_packages():
        return lack
    threads = str(max(1, session.workers // len(recipes)))
    outcomes = session.run(
        *(compare_job(session, "parity", name, "--generated", "--threads", threads) for name in recipes)
    )
    summary = "; ".join(f"{outcome.job.name} {outcome.problem or 'holds'}" for outcome in outcomes)
    details = "\n\n".join(f"{outcome.job.name}\n\n{fenced(outcome.output)}" for outcome in outcomes)
    return Finding(Verdict.FAILED if any(outcome.problem for outcome in outcomes) else Verdict.PASSED, summary, details)


def measure(session: Session, check: str, recipe: str, compiles: bool = False) -> Finding:
    """`check` is survey, profile, cores or race. What it had saved when it was stopped goes into the report too."""
    program = f"wick-{recipe}" if recipe in RECIPES else "wick-model"
    if not session.program(program).exists():
        return absent(program)
    if lack := lacking_packages():
        return lack
    if not data_folder(session).exists():
        return Finding(Verdict.FAILED, "There is no data, as the stage `data` failed")
    page = session.scratch / "page.md"
    page.write_text("")
    # A run that hangs leaves time for the others. The one that compiles is the last, and needs the most.
    timeout = session.seconds_left() * (1 if compiles or check == "race" else 0.5)
    flags = ["--data", str(data_folder(session)), "--out", str(page), "--timeout", f"{timeout:.0f}"]
    flags += ["--compile"] if compiles else []
    if check == "race":
        tiny = ["--batch-size", "2", "--", "--steps", "2", "--no-eval"]
        flags += ["--precision", "bf16"] if session.on_gpu else tiny
    elif session.on_gpu and check == "cores":
        flags += ["--precision", "fp32,bf16"]
    elif session.on_gpu:
        flags += ["--precision", "bf16" if compiles else "bf16,tf32"]
    else:
        flags += ["--threads", str(min(2, session.workers))] if check == "cores" else []
        flags += ["--steps", "2", "--batch-size", "2", *TINY_FLAGS.get(recipe, [])]
    [outcome] = session.run(compare_job(session, check, recipe, *flags))
    summary, _, details = page.read_text().partition("\n\n")
    if not outcome.problem:
        return Finding(Verdict.PASSED, summary, details.strip())
    # With 1, the page has each error.
    output = "" if outcome.status == 1 and details else fenced(outcome.output)
    return Finding(Verdict.FAILED, f"compare.py {outcome.problem}. {summary}".strip(), f"{details}\n{output}".strip())
