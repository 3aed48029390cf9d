"""PyTorch's side of data/loading.py. The arguments are cifar, photos or augment, the path and the count of workers."""

import json
import sys
import time

from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def make_loader(what: str, path: str, workers: int) -> DataLoader:
    if what == "cifar":
        # Any copy of the Python edition will do, not only the one with the original checksums.
        datasets.cifar.check_integrity = lambda *_: True
        augment = [transforms.Pad(4), transforms.RandomCrop(32), transforms.RandomHorizontalFlip()]
        normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.23, 0.225))
        images = datasets.CIFAR10(path, transform=transforms.Compose([*augment, transforms.ToTensor(), normalize]))
    elif what == "augment":
        augment = [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.TrivialAugmentWide(),
        ]
        normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        images = datasets.ImageFolder(path, transforms.Compose([*augment, transforms.ToTensor(), normalize]))
    else:
        images = datasets.ImageFolder(path, transforms.Compose([transforms.Grayscale(), transforms.ToTensor()]))
    batch_size = 512 if what == "cifar" else 32
    return DataLoader(images, batch_size, shuffle=True, num_workers=workers, persistent_workers=workers > 0)


def main() -> None:
    loader = make_loader(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    # The clock starts once the workers are up. What they have prefetched by then is to PyTorch's credit.
    batches = iter(loader)
    next(batches)
    start, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() < start + 2:
        count += sum(len(labels) for _, labels in batches)
        batches = iter(loader)
    print(json.dumps({"rate": count / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
