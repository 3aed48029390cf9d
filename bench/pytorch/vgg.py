"""The PyTorch twin of wick-vgg: a VGG-style net on a folder of photos."""

import argparse

import ranks
import torch
from harness import Setup, make_parser
from photo_training import photos_of, take_steps
from torch import nn


def stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)),
        nn.MaxPool2d(2),
    )


def train(flags: argparse.Namespace) -> None:
    setup = Setup(flags)
    photos = photos_of(flags)
    setup.announce(len(photos))
    net = nn.Sequential(
        *(stage(3, 48), stage(48, 96), stage(96, 200), stage(200, 320), nn.Flatten()),
        *(nn.Linear(320 * (flags.image_size // 16) ** 2, 256), nn.ReLU(), nn.Linear(256, len(photos.classes))),
    )
    setup.place_model(net)
    take_steps(net, torch.optim.SGD(net.parameters(), flags.lr, 0.9, fused=setup.fused), photos, setup)


if __name__ == "__main__":
    parser = make_parser(__doc__, epochs=1, batch_size=24, lr=0.001)
    parser.add_argument("--image-size", type=int, default=75)
    parser.set_defaults(skip_bad_images=False)
    ranks.launch(train, parser.parse_args())
