"""What the twins of wick-resnet50 and wick-vgg share."""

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


def train_with_sgd(
    net: nn.Module, weight_decay: float, samples: Dataset, setup: Setup, fixed: tuple[Tensor, Tensor] | None = None
) -> None:
    """Takes a step for each batch of `samples`: on that batch, or on `fixed` if there is one."""
    model = ranks.data_parallel(setup.place_model(net))
    sgd = torch.optim.SGD(net.parameters(), setup.flags.lr, 0.9, weight_decay=weight_decay, fused=setup.fused)
    run = Run(setup, setup.loader(samples, setup.flags.batch_size))
    for _ in run.epochs():
        for batch in run.batches():
            images, labels = fixed or batch
            with setup.autocast():
                loss = nn.functional.cross_entropy(model(images), labels)
            sgd.zero_grad()
            loss.backward()
            sgd.step()
            run.record_step(loss, sgd)
    run.finish(net)
