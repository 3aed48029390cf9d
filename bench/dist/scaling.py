"""Times data-parallel steps of torchvision's ResNet-18 at 32 x 32, on the CPU with one thread a rank.

It gives the scaling from 1 to 2 ranks for Wick and for PyTorch's DDP, which run in turn, and Wick's step time by bucket
size. It also writes a trace for Perfetto. Exits with 1 if Wick scales less efficiently than PyTorch.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torchvision

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_CAP_MB = 25
CAPS_MB = (1, 5, DEFAULT_CAP_MB, 100)
# DDP rebuilds its buckets in its second step.
WARM_UP_STEPS = 2
TIMEOUT = 120


def steady_ms(seconds: str) -> float:
    return 1000 * statistics.median(map(float, seconds.split()[WARM_UP_STEPS:]))


def time_wick(options: argparse.Namespace, ranks: int, cap_mb: int = DEFAULT_CAP_MB, trace: str = "") -> float:
    arguments = (ranks, options.batch_size, WARM_UP_STEPS + options.steps, cap_mb)
    command = [options.build / "bin" / "wick-bench-step", *map(str, arguments)]
    return steady_ms(
        subprocess.check_output(command, env=os.environ | {"WICK_TRACE": trace}, text=True, timeout=TIMEOUT)
    )


def pytorch_rank(options: argparse.Namespace, rank: int, ranks: int, folder: Path) -> None:
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=ranks)
    model = torch.nn.parallel.DistributedDataParallel(torchvision.models.resnet18(num_classes=10))
    sgd = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    torch.manual_seed(rank)
    images, labels = torch.randn(options.batch_size, 3, 32, 32), torch.randint(10, (options.batch_size,))
    seconds = []
    for _ in range(WARM_UP_STEPS + options.steps):
        start = time.perf_counter()
        sgd.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        sgd.step()
        seconds.append(time.perf_counter() - start)
    (folder / str(rank)).write_text(" ".join(map(str, seconds)))
    dist.barrier()
    # PyTorch can deadlock as it tears the group down.
    os._exit(0)


def time_pytorch(options: argparse.Namespace, ranks: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        context = multiprocessing.get_context("fork")
        processes = [context.Process(target=pytorch_rank, args=(options, r, ranks, folder)) for r in range(ranks)]
        for process in processes:
            process.start()
        for process in processes:
            process.join(TIMEOUT)
            process.kill()
        return steady_ms((folder / "0").read_text())


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def compare_scaling(options: argparse.Namespace) -> bool:
    sides = {"Wick": time_wick, "PyTorch DDP": time_pytorch}
    turns = [{side: (run(options, 1), run(options, 2)) for side, run in sides.items()} for _ in range(options.turns)]
    print("| | 1 rank, ms a step | 2 ranks, ms a step | Efficiency |\n|---|---|---|---|")
    efficiencies = []
    for side in sides:
        one, two = ([turn[side][i] for turn in turns] for i in range(2))
        efficiency = [a / b for a, b in zip(one, two, strict=True)]
        efficiencies.append(statistics.median(efficiency))
        print(f"| {side} | {spread(one, '.0f')} | {spread(two, '.0f')} | {spread(efficiency, '.1%')} |", flush=True)
    return efficiencies[0] >= efficiencies[1]


def compare_bucket_sizes(options: argparse.Namespace) -> None:
    turns = [{cap: time_wick(options, 2, cap) for cap in CAPS_MB} for _ in range((options.turns + 1) // 2)]
    print(f"\n| `bucket_cap_mb` | Wick on 2 ranks, ms a step, over {len(turns)} turns |\n|---|---|")
    for cap in CAPS_MB:
        print(f"| {cap} | {spread([turn[cap] for turn in turns], '.0f')} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--batch-size", type=int, default=64, help="for each rank")
    parser.add_argument("--steps", type=int, default=4, help="timed in each run")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--trace", type=Path, help="by default, trace.json in the build folder")
    options = parser.parse_args()
    if min(options.steps, options.turns, options.batch_size - 1) < 1:
        parser.error("it needs at least 1 step, 1 turn and a batch of 2")
    if not (options.build / "bin" / "wick-bench-step").exists():
        parser.error(f"{options.build} has no bin/wick-bench-step: build with -DWICK_BENCHMARKS=ON, or give --build")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)

    print(f"Batch {options.batch_size} a rank; median and range of {options.turns} turns\n")
    keeps_up = compare_scaling(options)
    compare_bucket_sizes(options)
    trace = options.trace or options.build / "trace.json"
    trace.unlink(missing_ok=True)
    time_wick(options, 2, trace=str(trace))
    print(f"\nThe trace is in {trace}")
    if not keeps_up:
        print("Wick scaled less efficiently than PyTorch", file=sys.stderr)
    return 0 if keeps_up else 1


if __name__ == "__main__":
    sys.exit(main())
