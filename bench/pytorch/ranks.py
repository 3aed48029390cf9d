"""--nproc for the twins: ranks on this machine, joined by Gloo on a CPU and by NCCL on GPUs."""

import argparse
import ctypes
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch.distributed as dist
from torch import Tensor, nn

Body = Callable[[argparse.Namespace], None]


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def say(line: str) -> None:
    if rank() == 0:
        print(line, flush=True)


def total(tensor: Tensor) -> Tensor:
    if size() > 1:
        tensor = tensor.clone()
        dist.all_reduce(tensor)
    return tensor


def data_parallel(model: nn.Module, *, broadcast_buffers: bool = True) -> nn.Module:
    if size() == 1:
        return model
    return nn.parallel.DistributedDataParallel(model, broadcast_buffers=broadcast_buffers)


def run_rank(body: Body, flags: argparse.Namespace, number: int, store: Path) -> None:
    pr_set_pdeathsig = 1
    ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    backend = "cpu:gloo,cuda:nccl" if flags.device != "cpu" and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, store.as_uri(), rank=number, world_size=flags.nproc)
    body(flags)
    # A barrier, which needs no GPU.
    dist.all_reduce(Tensor([0]))
    sys.stdout.flush()
    # Tearing down DDP's group can deadlock.
    os._exit(0)


def launch(body: Body, flags: argparse.Namespace) -> None:
    """A single rank runs in this process, and has no process group."""
    return body(flags) if flags.nproc == 1 else spawn(body, flags)


def spawn(body: Body, flags: argparse.Namespace) -> None:
    """Call it before PyTorch has started threads or touched a GPU, as the ranks are forked."""
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        processes = [context.Process(target=run_rank, args=(body, flags, i, store)) for i in range(flags.nproc)]
        try:
            for process in processes:
                process.start()
            running = list(processes)
            while running:
                ended = multiprocessing.connection.wait([process.sentinel for process in running])
                process = next(process for process in running if process.sentinel in ended)
                process.join()
                running.remove(process)
                if process.exitcode != 0:
                    sys.exit(f"rank {processes.index(process)} ended with {process.exitcode}")
        finally:
            for process in processes:
                if process.is_alive():
                    process.kill()
