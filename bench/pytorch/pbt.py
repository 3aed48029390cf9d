"""The PyTorch twin of one trial of wick-pbt: the CIFAR ResNet-18 under plain SGD."""

import argparse

import ranks
import torch
from harness import Run, Setup, make_parser
from sets import Cifar10
from torch import Tensor, nn
from torchvision import transforms


def convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, padding=side // 2, bias=False)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1, self.bn1 = convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = convolution(width, width, 3), nn.BatchNorm2d(width)
        projection = [convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)] if stride > 1 else []
        self.shortcut = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(inner)) + self.shortcut(x)).relu()


def make_model() -> nn.Sequential:
    net = nn.Sequential()
    net.conv1, net.bn1, net.relu = convolution(3, 64, 3), nn.BatchNorm2d(64), nn.ReLU()
    for number, (inputs, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1):
        net.add_module(f"layer{number}", nn.Sequential(Block(inputs, width), Block(width, width)))
    net.pool, net.flatten, net.linear = nn.AvgPool2d(4), nn.Flatten(), nn.Linear(512, 10)
    return net


def train(flags: argparse.Namespace) -> None:
    setup = Setup(flags)
    plain = [transforms.ToTensor(), transforms.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010))]
    changes = [] if flags.no_augment else [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
    train_set = Cifar10(flags.data, True, transforms.Compose(changes + plain))
    test_set = None if flags.no_eval else Cifar10(flags.data, False, transforms.Compose(plain))
    setup.announce(len(train_set))
    net = setup.place_model(make_model())
    # Horovod leaves each rank its own running statistics.
    model = ranks.data_parallel(net, broadcast_buffers=False)
    sgd = torch.optim.SGD(net.parameters(), flags.lr, fused=setup.fused)

    run = Run(setup, setup.loader(train_set, flags.batch_size, gpu_workers=4))
    for _ in run.epochs():
        for images, labels in run.batches():
            sgd.zero_grad()
            with setup.autocast():
                loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            sgd.step()
            run.record_step(loss, sgd)
    if test_set is not None:
        run.evaluate(net, test_set, flags.batch_size)
    run.finish(net)


if __name__ == "__main__":
    parser = make_parser(__doc__, epochs=40, batch_size=64, lr=0.1, seed=1234)
    parser.add_argument("--trials", type=int, choices=[1], default=1)
    ranks.launch(train, parser.parse_args())
