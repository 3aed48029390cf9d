"""The PyTorch twin of wick-resnet50: ResNet-50 on one batch of photos, which stays on the device."""

import argparse
import sys

import ranks
import torch
from harness import Run, Setup, make_parser
from sets import Photos
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchvision import models, transforms

STEPS_IN_AN_EPOCH = 200


def train(flags: argparse.Namespace) -> None:
    setup = Setup(flags)
    side, samples = flags.image_size, flags.batch_size * ranks.size()
    photos = Photos(flags.data, transforms.Compose([transforms.Resize((side, side)), transforms.ToTensor()]), flags)
    if len(photos) < samples:
        sys.exit(f"--data: {len(photos)} images do not fill a batch")
    setup.announce(len(photos))
    sampler = setup.loader(photos, flags.batch_size).sampler
    images, labels = setup.place_batch(*next(iter(DataLoader(photos, flags.batch_size, sampler=sampler))))
    net = setup.place_model(models.resnet50())
    model = ranks.data_parallel(net)
    sgd = torch.optim.SGD(net.parameters(), flags.lr, 0.9, weight_decay=1e-4, fused=setup.fused)

    # A Run counts its steps in batches, so it gets some that cost next to nothing.
    count = STEPS_IN_AN_EPOCH * samples
    blanks = TensorDataset(torch.zeros(count, 1, 1, 1), torch.zeros(count, dtype=torch.int64))
    run = Run(setup, setup.loader(blanks, flags.batch_size))
    for _ in run.epochs():
        for _ in run.batches():
            with setup.autocast():
                loss = nn.functional.cross_entropy(model(images), labels)
            sgd.zero_grad()
            loss.backward()
            sgd.step()
            run.record_step(loss, sgd)
    run.finish(net)


if __name__ == "__main__":
    parser = make_parser(__doc__, epochs=1, batch_size=256, lr=0.001)
    parser.add_argument("--image-size", type=int, default=224)
    parser.set_defaults(skip_bad_images=False)
    ranks.launch(train, parser.parse_args())
