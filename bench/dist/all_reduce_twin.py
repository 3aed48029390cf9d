"""The twin of all_reduce.cpp, on PyTorch's Gloo: all_reduce_twin.py RANKS BYTES:CALLS..."""

import os
import statistics
import sys
import tempfile
import time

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
    if dist.get_rank() == 0:
        print(f"pytorch {size} {statistics.median_high(seconds):.9f}", flush=True)


def run_rank(rank: int, ranks: int, folder: str, cases: list[str]) -> None:
    # As under torchrun.
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=ranks)
    for case in cases:
        measure(*map(int, case.split(":")))
    dist.destroy_process_group()


def main() -> None:
    ranks = int(sys.argv[1])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run_rank, (ranks, folder, sys.argv[2:]), ranks, start_method="fork")


if __name__ == "__main__":
    main()
