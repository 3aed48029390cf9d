"""Whether both sides compute the same, from the same weights."""

import math
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file

from comparison.runner import AS_WRITTEN, WICK, Result, Runner, report

FLOAT64_STEPS = 5


def check_within(what: str, error: float, tolerance: float) -> bool:
    return report(error <= tolerance, f"{what}: {error:.2e}, at most {tolerance:.1e}")


def relative_error(got: np.ndarray, wanted: np.ndarray) -> float:
    """In norm. It is infinite for NaN or another shape, so that neither can hide from max()."""
    if got.shape != wanted.shape:
        return math.inf
    difference = float(np.linalg.norm(got.astype(np.float64) - wanted))
    size = float(np.linalg.norm(wanted))
    if difference == 0:
        return 0
    return difference / size if math.isfinite(difference) and size > 0 else math.inf


def check_float64(label: str, wick: Result, twin: Result, steps: int) -> list[bool]:
    ours, theirs = load_file(wick.weights_file), load_file(twin.weights_file)
    losses = wick.column("train", "loss"), twin.column("train", "loss")
    if ours.keys() != theirs.keys():
        return [report(False, f"{label}: only one side has {', '.join(sorted(ours.keys() ^ theirs.keys()))}")]
    if any(len(side) != steps for side in losses):
        return [report(False, f"{label}: Wick took {len(losses[0])} steps and PyTorch {len(losses[1])}, not {steps}")]
    loss_error = max(relative_error(np.array(a), np.array(b)) for a, b in zip(*losses, strict=True))
    tensor_error, worst = max((relative_error(ours[key], theirs[key]), key) for key in theirs)
    return [
        check_within(f"{label}, losses", loss_error, 1e-6),
        check_within(f"{label}, worst tensor ({worst})", tensor_error, 1e-6),
    ]


def first_step_errors(start: Result, got: Result, wanted: Result) -> tuple[float, float, float]:
    """The error of the loss, and the relative errors of the changes to the parameters and to the running statistics."""
    before, ours, theirs = (load_file(result.weights_file) for result in (start, got, wanted))
    # Taken together, the statistics' large changes would hide the parameters'.
    statistics = [key for key in before if ".running_" in key]
    parameters = [key for key in before if key not in statistics and not key.endswith(".num_batches_tracked")]

    def error_in(keys: list[str]) -> float:
        if not keys:
            return 0
        a, b = (np.concatenate([(after[key] - before[key]).ravel() for key in keys]) for after in (ours, theirs))
        return relative_error(a, b)

    [our_loss], [their_loss] = got.column("train", "loss"), wanted.column("train", "loss")
    return abs(our_loss - their_loss), error_in(parameters), error_in(statistics)


def check_float32(
    label: str, start: Result, wick: Result, twin: Result, tolerance: float, rounded_twin: Result | None = None
) -> list[bool]:
    """Against the twin's float32 step. In a lower precision, Wick may be three times as far off as PyTorch is."""
    loss, update, statistics = first_step_errors(start, wick, twin)
    twin_loss, twin_update, twin_statistics = first_step_errors(start, rounded_twin or twin, twin)
    if not math.isfinite(twin_update):
        return [report(False, f"{label}: PyTorch's own update is not finite")]
    results = [
        check_within(f"{label}, loss", loss, max(5e-4, 3 * twin_loss)),
        check_within(f"{label}, running statistics", statistics, max(1e-3, min(3 * twin_statistics, 0.75))),
    ]
    if twin_update > 0.6 and math.isfinite(update):
        print(f"unjudged  {label}, update: {update:.2e}, as PyTorch's own is {twin_update:.2e} off")
        return results
    # An update of zeros has an error of 1, and must never pass.
    return [*results, check_within(f"{label}, update", update, max(tolerance, min(3 * twin_update, 0.75)))]


def check_same_weights(label: str, got: Result, wanted: Result) -> bool:
    ours, theirs = load_file(got.weights_file), load_file(wanted.weights_file)
    return report(ours.keys() == theirs.keys() and all(np.array_equal(ours[key], theirs[key]) for key in ours), label)


def replay_in_float64(runner: Runner, label: str, flags: list[object], masks: list[object], ranks: int) -> list[bool]:
    threads = max(1, runner.options.threads // ranks)
    flags = [*flags, *runner.recipe.float64_flags, "--nproc", ranks, "--threads", threads]
    flags += ["--precision", "fp64", "--steps", FLOAT64_STEPS]
    batches = runner.new_folder()
    wick = runner.run(WICK, *flags, "--dump-batches", batches)
    twin = runner.run(AS_WRITTEN, *flags, *masks, "--replay", batches)
    return check_float64(f"{label}, float64, {FLOAT64_STEPS} steps, W = {ranks}", wick, twin, FLOAT64_STEPS)


def check_computed(label: str, wick: Result, twin: Result, keys: Sequence[str]) -> list[bool]:
    """The other checks cannot see these, since --init gives both sides the twin's."""
    ours, theirs = load_file(wick.weights_file), load_file(twin.weights_file)
    return [check_within(f"{label}, float64, {key}", relative_error(ours[key], theirs[key]), 1e-6) for key in keys]


def check_variant(runner: Runner) -> list[bool]:
    options, recipe = runner.options, runner.recipe
    label = " ".join(map(str, (runner.name, *runner.variant.flags)))
    flags = [*recipe.offline_flags, "--no-eval", "--batch-size", options.batch_size or recipe.parity_batch_size]
    start = runner.run(AS_WRITTEN, *flags, "--steps", 0)
    results = []
    if recipe.computed_keys and options.device == "cpu":
        wick, twin = (runner.run(side, *flags, "--steps", 0, "--precision", "fp64") for side in (WICK, AS_WRITTEN))
        results += check_computed(label, wick, twin, recipe.computed_keys)
    flags += ["--init", start.weights_file]
    masks: list[object] = []
    if runner.variant.has_dropout:
        masks = ["--dropout-from", runner.run(WICK, *flags, "--steps", 0).folder / "checkpoint.safetensors"]

    def step_in(precision: str) -> tuple[Result, Result]:
        words = *flags, "--precision", precision
        return runner.run(WICK, *words), runner.run(AS_WRITTEN, *words, *masks)

    gpu = options.device == "cuda"
    if not gpu:
        # Two ranks do all that one does, so later variants need only them.
        for ranks in (1, 2) if runner.variant is recipe.variants[0] else (2,):
            results += replay_in_float64(runner, label, flags, masks, ranks)

    # The two sides draw their crops from different sequences.
    flags += ["--no-augment", "--steps", 1]
    if gpu and runner.variant.data == "pets":
        # It keeps Wick to the CPU's decoder, whose pixels are the twin's.
        flags += ["--deterministic"]
    wick, twin = step_in("fp32")
    results += check_float32(f"{label}, float32, 1 step", start, wick, twin, recipe.update_tolerance)
    if recipe.torch_file:
        opened = runner.run(AS_WRITTEN, *flags, "--steps", 0, "--init", wick.folder / recipe.torch_file)
        results.append(check_same_weights(f"{label}, torch.load of {recipe.torch_file}", opened, wick))

    lower = [options.precision] if options.precision else ["tf32", "bf16"] if gpu else []
    for precision in (precision for precision in lower if precision != "fp32"):
        wick, rounded = step_in(precision)
        results += check_float32(f"{label}, {precision}, 1 step", start, wick, twin, recipe.update_tolerance, rounded)
    return results


def parity(first: Runner) -> bool:
    """Five float64 steps on the same batches, and a float32 step from the files; on a GPU, a step in each precision."""
    results = []
    for variant in range(len(first.recipe.variants)):
        runner = Runner(first.options, first.name, first.scratch, variant)
        results += check_variant(runner)
        runner.remove_folders()
    return all(results)
