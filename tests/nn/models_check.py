"""Holds the models of the table to torchvision's: keys, settings, initialisation, logits and gradients."""

import argparse
import fnmatch
import importlib
import itertools
import math
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "fixtures"))
recorded = importlib.import_module("models")

# Of the largest logit.
FLOAT32_TOLERANCE = 1e-3
# Of each tensor's norm.
FLOAT64_TOLERANCE = 1e-6
# In standard errors. All the models have some 50,000 moments between them.
SAMPLING_TOLERANCE = 6
# The smallest of each architecture, which are also held to their gradients in float64.
SMALLEST = {
    *("alexnet", "vgg11", "squeezenet1_1", "resnet18", "cifar_resnet18", "resnext50_32x4d", "wide_resnet50_2"),
    *("regnet_x_400mf", "regnet_y_400mf", "densenet121", "googlenet", "inception_v3", "mobilenet_v2"),
    *("mobilenet_v3_small", "mnasnet0_5", "shufflenet_v2_x0_5", "efficientnet_b0", "efficientnet_v2_s"),
    *("convnext_tiny", "vit_b_32", "swin_t", "swin_v2_t", "maxvit_t", "dinov2_vits14"),
}
QUICK = [
    *("squeezenet1_1", "resnet18", "regnet_y_400mf", "densenet121", "googlenet", "inception_v3", "mobilenet_v2"),
    *("mobilenet_v3_small", "mnasnet0_5", "shufflenet_v2_x0_5", "efficientnet_b0", "convnext_tiny", "swin_t"),
]


class MismatchError(Exception):
    pass


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise MismatchError(fault)


@dataclass
class Row:
    name: str
    weights: str
    min_size: int
    max_size: int
    size_step: int
    # The crop, the resize, whether that is bicubic, the means and the deviations.
    preprocessing: list[float]

    def image_shape(self) -> tuple[int, int]:
        """Small, and unless the model is made for one size, oblong and odd."""
        if self.size_step > 1:
            side = math.ceil(max(self.min_size, 64) / self.size_step) * self.size_step
            return side, side
        height = min(max(self.min_size + 32, 67), self.max_size - 9)
        return height, height + 8


def read_table(probe: str) -> list[Row]:
    lines = subprocess.run([probe], check=True, capture_output=True, text=True).stdout.splitlines()
    rows = []
    for name, weights, least, most, step, *preprocessing in map(str.split, lines):
        rows.append(Row(name, weights, int(least), int(most), int(step), list(map(float, preprocessing))))
    return rows


def make(name: str, image_size: int) -> nn.Module:
    if name.startswith("dinov2_"):
        return importlib.import_module("dinov2_oracle").make(name, 1000, image_size)
    return recorded.make(name, 1000, image_size)


def check_preprocessing(row: Row) -> None:
    """A row has the preprocessing of one set of torchvision's weights: the first, if those are its default."""
    is_first_set = row.weights.endswith(".tv_in1k")
    if row.name not in torchvision.models.list_models():
        return
    sets = torchvision.models.get_model_weights(row.name)
    known = [
        [*t.crop_size, *t.resize_size, t.interpolation.value == "bicubic", *t.mean, *t.std]
        for t in (weights.transforms() for weights in ([sets.IMAGENET1K_V1] if is_first_set else sets))
    ]
    require(row.preprocessing in known, f"its preprocessing is {row.preprocessing}, and torchvision's {known}")


def check_least_size(row: Row, model: nn.Module) -> None:
    def takes(side: int) -> bool:
        try:
            model.eval()(torch.zeros(1, 3, side, side))
        except RuntimeError:
            return False
        return True

    if row.size_step == 1:
        require(takes(row.min_size) and not takes(row.min_size - 1), f"its least size is not {row.min_size}")


def check_description(printed: str, model: nn.Module) -> None:
    keys = [f"{key} {list(tensor.shape)}" for key, tensor in model.state_dict().items()]
    for ours, theirs in itertools.zip_longest(re.findall("^key (.*)", printed, re.MULTILINE), keys):
        require(ours == theirs, f"it has {ours} in the place of {theirs}")

    # The logits do not show the chances of the random layers, and hardly show an epsilon.
    expected = "\n".join(f"layer {module}" for module in model.modules() if not list(module.children()))
    for layer, setting in [
        ("Dropout", "p"),
        ("StochasticDepth", "p"),
        ("BatchNorm2d", "eps"),
        ("BatchNorm2d", "momentum"),
    ]:
        pattern = re.compile(rf"^layer {layer}\(.*?\b{setting}=([-.e\d]+)", re.MULTILINE)
        ours, theirs = (
            [round(float(value), 9) for value in pattern.findall(text) if float(value) != 0]
            for text in (printed, expected)
        )
        require(ours == theirs, f"its {layer} layers have {setting} of {ours}, and PyTorch's {theirs}")


def fresh_state(model: nn.Module) -> dict[str, Tensor]:
    """The twin of fresh_state() in models_probe.cpp."""
    state = {key: buffer.clone() for key, buffer in model.named_buffers()}
    for key, parameter in model.named_parameters():
        # Once in 2^24 draws, PyTorch's trunc_normal_ gives its lower bound, however many deviations away that is.
        values = parameter.masked_fill(parameter == -2, 0)
        state[key] = torch.stack([values.mean(), values.std(correction=0), values.abs().mean()])
    return state


def check_initialisation(ours: dict[str, Tensor], theirs: dict[str, Tensor], model: nn.Module) -> float:
    """Returns the largest difference of two moments, in standard errors."""
    for key, _ in model.named_buffers():
        require(torch.allclose(ours[key].double(), theirs[key].double(), atol=1e-6), f"{key} starts with other values")
    worst = 0.0
    for key, parameter in model.named_parameters():
        mean, deviation, _ = theirs[key].tolist()
        if deviation <= 1e-6 * abs(mean):
            error = 1e-6 * abs(mean) + 1e-30
        else:
            # A short tensor's own deviation may be small by chance, so this takes the larger root mean square.
            error = max(float(ours[key][:2].norm()), math.hypot(mean, deviation)) * math.sqrt(2 / parameter.numel())
        distance = float((ours[key] - theirs[key]).abs().max()) / error
        fault = f"{key} starts with the mean, deviation and mean size {ours[key].tolist()}, not {theirs[key].tolist()}"
        require(distance <= SAMPLING_TOLERANCE, fault)
        worst = max(worst, distance)
    return worst


def make_images(count: int, shape: tuple[int, int]) -> Tensor:
    """Each has colours and a contrast of its own, which an average over the pixels does not wipe out."""
    return torch.randn(count, 3, *shape) * (0.5 + torch.rand(count, 1, 1, 1)) + 0.5 * torch.randn(count, 3, 1, 1)


def perturb(model: nn.Module, images: Tensor) -> None:
    """A fresh model hides faults behind zeros and ones, and its statistics do not fit its activations."""
    for parameter in model.parameters():
        spread = 0.5 / math.sqrt(parameter[0].numel()) if parameter.dim() > 1 else 0.2
        parameter.add_(torch.empty_like(parameter).uniform_(-spread, spread))
    norms = {module: module.momentum for module in model.modules() if isinstance(module, nn.BatchNorm2d)}
    model.eval()
    for norm in norms:
        norm.train().momentum = 1.0
    model(images)
    for norm, momentum in norms.items():
        norm.eval().momentum = momentum
        norm.running_mean += 0.1 * norm.running_var.sqrt() * torch.randn_like(norm.running_mean)
        norm.running_var += 0.2 * norm.running_var.mean() * torch.rand_like(norm.running_var)


def check_step(ours: dict[str, Tensor], model: nn.Module, images: Tensor, mode: str) -> float:
    """Returns the largest relative error among the logits, the gradients and the buffers."""
    model.double().train(mode == "train").zero_grad()
    with torch.enable_grad():
        logits = recorded.step(model, images)
    gradients = {key: p.grad for key, p in model.named_parameters() if p.grad is not None}
    theirs = {"logits": logits} | gradients | dict(model.named_buffers())
    require(ours.keys() == theirs.keys(), f"in {mode} mode only one side has {sorted(ours.keys() ^ theirs.keys())}")
    # A gradient that is zero in theory, such as that of a bias before a batch norm, is rounding error alone.
    floor = 1e-7 * max(float(gradient.norm()) for gradient in gradients.values())
    worst = 0.0
    for key, expected in theirs.items():
        require(ours[key].shape == expected.shape, f"in {mode} mode {key} has the shape {list(ours[key].shape)}")
        error = float((ours[key] - expected).double().norm()) / max(float(expected.double().norm()), floor)
        require(error <= FLOAT64_TOLERANCE, f"in {mode} mode {key} is off by {error:.1e} of its norm")
        worst = max(worst, error)
    return worst


def check(probe: str, row: Row, folder: Path) -> str:
    """Returns the model's figures."""
    torch.manual_seed(0)
    shape = row.image_shape()
    model = make(row.name, shape[0])
    fresh = fresh_state(model)
    check_preprocessing(row)
    check_least_size(row, model)
    batch = make_images(4, shape)
    perturb(model, batch)
    images = {"float32": batch}
    if row.name in SMALLEST:
        # Inception's auxiliary head takes nothing smaller.
        images |= {
            "eval": batch[:2].double(),
            "train": make_images(2, (299, 299) if row.name == "inception_v3" else shape).double(),
        }
    save_file(images, folder / "images.safetensors")
    save_file({key: tensor.contiguous() for key, tensor in model.state_dict().items()}, folder / "state.safetensors")

    run = subprocess.run([probe, row.name, str(shape[0]), folder], capture_output=True, text=True, check=False)
    if run.stdout:
        check_description(run.stdout, model)
    require(run.returncode == 0, f"the probe ended with {run.returncode}: {run.stderr.strip()}")

    ours = load_file(folder / "float32.safetensors")
    distance = check_initialisation(ours, fresh, model)
    logits = model(batch)
    largest = logits.abs().max()
    error = float((ours["logits"] - logits).abs().max() / largest)
    require(error <= FLOAT32_TOLERANCE, f"its float32 logits are off by {error:.1e} of the largest")
    spread = float((logits - logits.mean(0)).abs().max() / largest)
    require(spread >= 20 * FLOAT32_TOLERANCE, f"the images move the logits by only {spread:.1e}, which proves little")

    count = sum(parameter.numel() for parameter in model.parameters())
    figures = f"{count / 1e6:6.1f}M parameters, start {distance:.1f} sigma, float32 {error:.1e}"
    for mode in [mode for mode in ("eval", "train") if mode in images]:
        figures += f", {mode} {check_step(load_file(folder / f'{mode}.safetensors'), model, images[mode], mode):.1e}"
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", help="the built models_probe")
    parser.add_argument("names", nargs="*", help="models, or patterns such as 'regnet_y*'; default: all")
    parser.add_argument("--quick", action="store_true", help="take a few small models")
    arguments = parser.parse_intermixed_args()
    table = read_table(arguments.probe)
    names = [row.name for row in table]
    patterns = arguments.names + (QUICK if arguments.quick else [])
    for wanted in patterns or torchvision.models.list_models(torchvision.models):
        if not fnmatch.filter(names, wanted):
            parser.error(f"the table has no {wanted}")

    torch.set_grad_enabled(False)
    rows = [row for row in table if any(fnmatch.fnmatch(row.name, wanted) for wanted in patterns or ["*"])]
    failures = 0
    for row in rows:
        with tempfile.TemporaryDirectory() as folder:
            try:
                figures = check(arguments.probe, row, Path(folder))
            except MismatchError as fault:
                figures = f"FAILED: {fault}"
                failures += 1
        print(f"{row.name:20}{figures}", flush=True)
    print(f"{len(rows) - failures} of {len(rows)} models agree with PyTorch")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
