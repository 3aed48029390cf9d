"""The PyTorch twin of wick-model: one of torchvision's models on one batch of photos, which stays on the device."""

import argparse
import sys

import ranks
import torch
from harness import Setup, make_parser
from photo_training import photos_of, take_steps
from torch.utils.data import DataLoader, TensorDataset
from torchvision import models

STEPS_IN_AN_EPOCH = 200


def train(flags: argparse.Namespace) -> None:
    setup = Setup(flags)
    samples = flags.batch_size * ranks.size()
    photos = photos_of(flags)
    if len(photos) < samples:
        sys.exit(f"--data: {len(photos)} images do not fill a batch")
    setup.announce(len(photos))
    sampler = setup.loader(photos, flags.batch_size).sampler
    batch = setup.place_batch(*next(iter(DataLoader(photos, flags.batch_size, sampler=sampler))))
    # A Run counts its steps in batches, so it gets some that cost next to nothing.
    count = STEPS_IN_AN_EPOCH * samples
    blanks = TensorDataset(torch.zeros(count, 1, 1, 1), torch.zeros(count, dtype=torch.int64))
    net = setup.place_model(models.get_model(flags.model))
    if flags.optimizer == "sgd":
        optimizer = torch.optim.SGD(net.parameters(), flags.lr, 0.9, weight_decay=1e-4, fused=setup.fused)
    else:
        optimizer = torch.optim.AdamW(net.parameters(), flags.lr, fused=setup.fused)
    take_steps(net, optimizer, blanks, setup, batch)


if __name__ == "__main__":
    parser = make_parser(__doc__, epochs=1, batch_size=256, lr=0.001)
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--optimizer", choices=["sgd", "adamw"], default="sgd")
    parser.add_argument("--image-size", type=int, default=224)
    parser.set_defaults(skip_bad_images=False)
    ranks.launch(train, parser.parse_args())
