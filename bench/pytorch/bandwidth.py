"""Prints the bytes a second that a large copy reads and writes. On a GPU the copy is cudaMemcpyAsync."""

import argparse

import torch
from harness import synchronised_time

COPIES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("mebibytes", type=int)
    flags = parser.parse_args()
    source = torch.rand(flags.mebibytes << 18, device=flags.device)
    target = torch.empty_like(source)

    def rate() -> float:
        start = synchronised_time()
        for _ in range(COPIES):
            target.copy_(source)
        return 2 * COPIES * source.nbytes / (synchronised_time() - start)

    print(f"bytes a second: {max(rate() for _ in range(10)):.0f}")


if __name__ == "__main__":
    main()
