"""PyTorch's side of scaling.py, which does what step.cpp does. The arguments are the ranks and the batch size."""

import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist
import torchvision


def main() -> None:
    ranks, batch_size = map(int, sys.argv[1:])
    # Gloo prints to the standard output.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store, path = tempfile.mkstemp()
    os.close(store)
    rank = next((rank for rank in range(1, ranks) if os.fork() == 0), 0)

    dist.init_process_group("gloo", init_method=f"file://{path}", rank=rank, world_size=ranks)
    model = torch.nn.parallel.DistributedDataParallel(torchvision.models.resnet18(num_classes=10))
    sgd = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    images, labels = torch.randn(batch_size, 3, 32, 32), torch.randint(10, (batch_size,))

    def is_told_to_step() -> bool:
        is_told = torch.tensor(rank == 0 and sys.stdin.readline() != "")
        dist.broadcast(is_told, 0)
        return bool(is_told)

    while is_told_to_step():
        start = time.perf_counter()
        sgd.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        sgd.step()
        if rank == 0:
            print(time.perf_counter() - start, file=results, flush=True)
    if rank == 0:
        os.unlink(path)
    # PyTorch can deadlock as it tears the group down.
    os._exit(0)


if __name__ == "__main__":
    main()
