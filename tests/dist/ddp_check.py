"""Trains on two ranks with PyTorch's DDP on Gloo and with Wick, and compares each rank's weights and buffers.

The argument is the built ddp_probe. The model has batch norm in a block that is used three times, a layer that at most
one rank uses in a step, and one that none does. Each step is of one backward pass, and then of two.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file
from torch import nn

RANKS, STEPS, PASSES, BATCH = 2, 5, (1, 2), 6
TOLERANCE = 1e-6
TIMEOUT = 120


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3)
        self.conv = nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.extra = nn.Linear(8, 8)
        self.idle = nn.Linear(8, 8)
        self.head = nn.Linear(8, 4)

    def forward(self, x, uses_extra):
        y = self.stem(x)
        for _ in range(3):
            y = torch.relu(self.norm(self.conv(y)) + y)
        y = y.mean((2, 3))
        return self.head(self.extra(y) if uses_extra else y)


def run_rank(rank, folder, inputs):
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=RANKS)
    for passes in PASSES:
        net = Net()
        if rank == 0:
            net.load_state_dict(inputs, strict=False)
        model = nn.parallel.DistributedDataParallel(net, find_unused_parameters=True)
        sgd = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
        for step in range(STEPS):
            sgd.zero_grad()
            for i in range(passes):
                with model.no_sync() if i + 1 < passes else contextlib.nullcontext():
                    logits = model(inputs["images"][step, i, rank], step % 3 == rank)
                    nn.functional.cross_entropy(logits, inputs["labels"][step, i, rank]).backward()
            sgd.step()
        save_file(net.state_dict(), folder / f"torch-{passes}-{rank}.safetensors")
    dist.barrier()


def run_pytorch(folder, inputs):
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=run_rank, args=(rank, folder, inputs), daemon=True) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    # PyTorch can deadlock as it exits, so it is the files that tell whether a rank finished.
    for process in ranks:
        process.join(TIMEOUT)
        process.kill()


def main():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    batches = (STEPS, max(PASSES), RANKS, BATCH)
    inputs = Net().state_dict() | {"images": torch.randn(*batches, 3, 7, 7), "labels": torch.randint(4, batches)}

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_file(inputs, folder / "inputs.safetensors")
        subprocess.run([sys.argv[1], folder], check=True, timeout=TIMEOUT)
        run_pytorch(folder, inputs)
        worst = 0.0
        for case in (f"{passes}-{rank}" for passes in PASSES for rank in range(RANKS)):
            ours, theirs = (load_file(folder / f"{side}-{case}.safetensors") for side in ("wick", "torch"))
            assert (theirs["stem.weight"] - inputs["stem.weight"]).abs().max() > 1000 * TOLERANCE
            torch.testing.assert_close(ours, theirs, rtol=0, atol=TOLERANCE)
            worst = max(worst, *((ours[key] - theirs[key]).abs().max().item() for key in theirs))
    print(f"After {STEPS} steps on {RANKS} ranks, Wick is within {worst:.1e} of PyTorch's DDP")


if __name__ == "__main__":
    main()
