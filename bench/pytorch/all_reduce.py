"""The twin of dist/all_reduce.cpp, on PyTorch's Gloo: all_reduce.py RANKS BYTES:CALLS..."""

import argparse
import statistics
import sys
import time

import ranks
import torch
import torch.distributed as dist


def measure(size: int, calls: int) -> None:
    values = torch.ones(size // 4)
    dist.all_reduce(values)
    if not (values == dist.get_world_size()).all():
        raise RuntimeError("the sum is wrong")
    values.zero_()
    dist.barrier()

    seconds = []
    for _ in range(calls):
        start = time.perf_counter()
        dist.all_reduce(values)
        seconds.append(time.perf_counter() - start)
    ranks.say(f"pytorch {size} {statistics.median_high(seconds):.9f}")


def measure_cases(flags: argparse.Namespace) -> None:
    # torchrun gives each rank one thread.
    torch.set_num_threads(1)
    for case in flags.cases:
        measure(*map(int, case.split(":")))


if __name__ == "__main__":
    ranks.spawn(measure_cases, argparse.Namespace(nproc=int(sys.argv[1]), device="cpu", cases=sys.argv[2:]))
