"""What the twins of wick-model and wick-vgg share."""

import argparse

import ranks
import torch
from harness import Run, Setup
from sets import Photos
from torch import Tensor, nn
from torch.utils.data import Dataset
from torchvision import transforms


def photos_of(flags: argparse.Namespace) -> Photos:
    resize = transforms.Resize((flags.image_size, flags.image_size))
    return Photos(flags.data, transforms.Compose([resize, transforms.ToTensor()]), flags)


def take_steps(
    net: nn.Module,
    optimizer: torch.optim.Optimizer,
    samples: Dataset,
    setup: Setup,
    fixed: tuple[Tensor, Tensor] | None = None,
) -> None:
    """Takes a step for each batch of `samples`: on that batch, or on `fixed` if there is one. `net` has been placed."""
    model = ranks.data_parallel(net)
    run = Run(setup, setup.loader(samples, setup.flags.batch_size))
    for _ in run.epochs():
        for batch in run.batches():
            images, labels = fixed or batch
            with setup.autocast():
                loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            run.record_step(loss, optimizer)
    run.finish(net)
