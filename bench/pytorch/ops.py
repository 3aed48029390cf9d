"""The PyTorch twin of wick-bench. It times the rows of that program's JSON, and prints their seconds as JSON."""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from harness import keep_freed_pages, synchronised_time
from torch import Tensor
from torch.nn import functional

Call = Callable[[], object]
# The forward pass, and the tensors that get a gradient.
Op = tuple[Callable[[], Tensor], list[Tensor]]


def random(shape: Sequence[int], dtype: torch.dtype, requires_grad: bool = True) -> Tensor:
    layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    return torch.empty(shape, dtype=dtype, memory_format=layout).uniform_(-1, 1).requires_grad_(requires_grad)


def product(case: str, direction: str, shape: list[int], dtype: torch.dtype) -> Op:
    outputs, *window = map(int, re.findall(r"\d+", case.partition("_to_")[2]))
    x = random(shape, dtype, direction == "input_gradient")
    groups = window[3] if len(window) > 3 else 1
    weight = random([outputs, shape[1] // groups, *window[:1] * 2], dtype, direction == "weight_gradient")
    wanted = [x if x.requires_grad else weight]
    if not window:
        return lambda: functional.linear(x, weight), wanted
    return lambda: functional.conv2d(x, weight, None, window[1], window[2], groups=groups), wanted


def batch_norm(x: Tensor, adds: bool) -> Op:
    mean, variance = torch.zeros(x.size(1)), torch.ones(x.size(1))
    weight, bias = variance.clone().requires_grad_(), mean.clone().requires_grad_()

    def normalised() -> Tensor:
        return functional.batch_norm(x, mean, variance, weight, bias, training=True)

    if not adds:
        return normalised, [x, weight, bias]
    residual = random(x.shape, x.dtype)
    return lambda: normalised().add_(residual).relu_(), [x, weight, bias, residual]


def hundred_products(x: Tensor) -> Tensor:
    for _ in range(100):
        x = x * 1.01
    return x


def streaming(op: str, case: str, x: Tensor) -> Op:
    if op.startswith("batch_norm"):
        return batch_norm(x, op == "batch_norm_add_relu")
    labels = torch.randint(x.size(-1), x.shape[:1])
    index, scale = torch.randint(x.size(0), x.shape[:1]), random([64, 1, 1], x.dtype, False)
    forwards = {
        "max_pool/3x3_by_2": lambda: functional.max_pool2d(x, 3, 2, 1),
        "max_pool/2x2_by_2": lambda: functional.max_pool2d(x, 2),
        "avg_pool/7x7": lambda: functional.avg_pool2d(x, 7),
        "softmax/1000": lambda: x.softmax(1),
        "cross_entropy/1000": lambda: functional.cross_entropy(x, labels),
        "dropout/64x56x56": lambda: functional.dropout(x),
        "relu/64x56x56": lambda: x.relu(),
        "silu/64x56x56": lambda: functional.silu(x),
        "cast/64x56x56": lambda: x.bfloat16() if x.dtype == torch.float32 else x.float(),
        "scale_channels/64x56x56": lambda: x * scale,
        "index_select/1000": lambda: x.index_select(0, index),
        "sum/rows": lambda: x.detach().sum(1),
        "sum/columns": lambda: x.detach().sum(0),
        "topk/5": lambda: x.detach().topk(5),
        "randn/1000": lambda: torch.randn_like(x),
        "overhead/100_products": lambda: hundred_products(x),
    }
    return forwards[f"{op}/{case}"], [x]


def optimiser_step(op: str, shape: list[int], dtype: torch.dtype) -> Call:
    parameters = [random(shape[1:], dtype) for _ in range(shape[0])]
    for parameter in parameters:
        parameter.grad = random(shape[1:], dtype, False)
    if op == "adam":
        return torch.optim.Adam(parameters, fused=True).step
    return torch.optim.SGD(parameters, momentum=0.9, nesterov=True, fused=True).step


def prepare(name: str, shape: list[int]) -> Call:
    device, op, *_, case, direction, arithmetic = name.removesuffix("/manual_time").split("/")
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = arithmetic == "tf32"
    dtype = torch.bfloat16 if arithmetic == "bf16" else torch.float32
    # A default device slows every op, so it ends before the timing begins.
    with torch.device(device):
        if direction == "step":
            return optimiser_step(op, shape, dtype)
        is_product = op in ("conv", "linear")
        forward, inputs = (
            product(case, direction, shape, dtype) if is_product else streaming(op, case, random(shape, dtype))
        )
        if direction == "forward":
            return forward
        y = forward()
        gradient = random(y.shape, y.dtype, False)
    return lambda: torch.autograd.grad(y, inputs, gradient, retain_graph=True)


def seconds_for(call: Call, least_seconds: float) -> float:
    # The first call plans, and the heap may still grow in the second.
    call()
    call()
    start, calls = synchronised_time(), 0
    while calls == 0 or time.perf_counter() < start + least_seconds:
        call()
        calls += 1
    return (synchronised_time() - start) / calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("seconds", type=float, help="the least for which a row is timed")
    flags = parser.parse_args()
    keep_freed_pages()
    torch.backends.cudnn.benchmark = True
    rows = json.loads(flags.rows.read_text())["benchmarks"]
    times = {row["name"]: seconds_for(prepare(row["name"], json.loads(row["label"])), flags.seconds) for row in rows}
    json.dump(times, sys.stdout)


if __name__ == "__main__":
    main()
