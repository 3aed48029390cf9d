"""PyTorch's side of dist/scaling.py, and the twin of dist/step.cpp. The arguments are the ranks and the batch size."""

import argparse
import os
import sys
import time

import ranks
import torch
import torch.distributed as dist
import torchvision


def take_steps(flags: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    model = torch.nn.parallel.DistributedDataParallel(torchvision.models.resnet18(num_classes=10))
    sgd = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = torch.randn(flags.batch_size, 3, 32, 32), torch.randint(10, (flags.batch_size,))

    def is_told_to_step() -> bool:
        is_told = torch.tensor(ranks.rank() == 0 and flags.commands.readline() != "")
        dist.broadcast(is_told, 0)
        return bool(is_told)

    while is_told_to_step():
        start = time.perf_counter()
        sgd.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        sgd.step()
        if ranks.rank() == 0:
            print(time.perf_counter() - start, file=flags.results, flush=True)


if __name__ == "__main__":
    flags = argparse.Namespace(nproc=int(sys.argv[1]), batch_size=int(sys.argv[2]), device="cpu")
    # A forked rank loses the standard input, and Gloo prints to the standard output.
    flags.commands, flags.results = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    ranks.spawn(take_steps, flags)
