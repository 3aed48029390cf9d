"""The PyTorch twin of wick-speedrun: CIFAR-10 by the method of Keller Jordan's airbench94_muon."""

import argparse
from collections.abc import Sequence

import ranks
import torch
from harness import Run, Setup, make_parser, synchronised_time
from sets import Cifar10
from torch import Tensor, nn
from torchvision import transforms

SIDE = 32
# A crop has so many places along each side. A view is twice the number of its place, plus 1 if it is mirrored.
PLACES = 5
PLAIN_VIEW = PLACES**2 - 1
WHITENING_IMAGES = 5000
WHITENING_BIAS_EPOCHS = 3
MEANS, DEVIATIONS = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)


def crops(images: Tensor, reach: int) -> Tensor:
    """Every crop of the images once they are padded by reflection, as [N, C, top, left, H, W]."""
    return nn.functional.pad(images, [reach] * 4, "reflect").unfold(2, SIDE, 1).unfold(3, SIDE, 1)


class Images:
    """The training images, as bytes on the device."""

    def __init__(self, train_set: Cifar10, setup: Setup) -> None:
        self.setup = setup
        self.bytes = torch.from_numpy(train_set.images).permute(0, 3, 1, 2).to(setup.device)
        self.mean, self.deviation = (
            torch.tensor(channels, dtype=setup.dtype, device=setup.device).view(3, 1, 1)
            for channels in (MEANS, DEVIATIONS)
        )

    def normalised(self, pixels: Tensor) -> Tensor:
        return (pixels.to(self.setup.dtype) / 255 - self.mean) / self.deviation

    def batch(self, choices: Tensor) -> Tensor:
        """Each row of `choices` holds the numbers of an image and of a view."""
        numbers, views = choices.unbind(1)
        rows = torch.arange(len(numbers), device=numbers.device)
        padded = crops(self.normalised(self.bytes[numbers]), PLACES // 2)
        x = padded[rows, :, views // 2 // PLACES, views // 2 % PLACES]
        x = torch.where((views % 2 == 1).view(-1, 1, 1, 1), x.flip(3), x)
        return x.to(memory_format=self.setup.layout)

    def whitening_filters(self) -> Tensor:
        """By rising eigenvalue, each with a positive first element, and then their negatives."""
        parts = self.bytes[:WHITENING_IMAGES].split(100)
        patches = (nn.functional.unfold(self.normalised(part), 2).transpose(0, 1).flatten(1) for part in parts)
        total = torch.stack([part @ part.T for part in patches]).cpu().double().sum(0)
        variances, vectors = torch.linalg.eigh(total / (sum(map(len, parts)) * (SIDE - 1) ** 2))
        filters = (torch.where(vectors[0] < 0, -vectors, vectors) / (variances + 5e-4).sqrt()).T.reshape(12, 3, 2, 2)
        return torch.cat([filters, -filters])


def group(inputs: int, outputs: int) -> nn.Sequential:
    def convolution(channels: int) -> nn.Module:
        conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        nn.init.dirac_(conv.weight.detach()[:channels])
        return conv

    def norm() -> nn.Module:
        layer = nn.BatchNorm2d(outputs, eps=1e-12, momentum=0.4)
        layer.weight.requires_grad_(False)
        return layer

    return nn.Sequential(
        convolution(inputs), nn.MaxPool2d(2), norm(), nn.GELU(), convolution(outputs), norm(), nn.GELU()
    )


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.whiten = nn.Conv2d(3, 24, 2)
        self.groups = nn.Sequential(group(24, 64), group(64, 256), group(256, 256))
        self.head = nn.Linear(256, 10, bias=False)
        self.whiten.weight.requires_grad_(False)
        self.head.weight.detach().div_(self.head.weight.detach().std())

    def logits(self, x: Tensor) -> Tensor:
        maps = self.groups(nn.functional.gelu(self.whiten(x)))
        return self.head(nn.functional.max_pool2d(maps, 3).flatten(1)) / 256

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            return self.logits(x)
        views = [crops(x, 1)[:, :, corner, corner] for corner in range(3)]
        before, middle, after = (self.logits(view).to(x.dtype) + self.logits(view.flip(3)) for view in views)
        return middle / 4 + (before + after) / 8


def orthogonalised(update: Tensor) -> Tensor:
    """Three Newton-Schulz steps, on filters that make a wide matrix."""
    matrix = update.flatten(1)
    x = (matrix / matrix.norm().clamp(min=1e-7)).to(torch.float64 if matrix.dtype == torch.float64 else torch.bfloat16)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.view(update.shape)


class Muon(torch.optim.Optimizer):
    """torch.optim's takes no filters, rescales no weights, and has no float64."""

    MOMENTUM = 0.6

    def __init__(self, filters: Sequence[Tensor], lr: float, compiles: bool) -> None:
        super().__init__(filters, {"lr": lr})
        self.velocities = [torch.zeros_like(weight) for weight in filters]
        self.direction = torch.compile(orthogonalised, dynamic=False) if compiles else orthogonalised

    @torch.no_grad()
    def step(self) -> None:
        [settings] = self.param_groups
        for weight, velocity in zip(settings["params"], self.velocities, strict=True):
            torch.add(weight.grad, velocity, alpha=self.MOMENTUM, out=velocity)
            direction = self.direction(weight.grad.add(velocity, alpha=self.MOMENTUM))
            weight.div_(weight.norm() / len(weight) ** 0.5).sub_(direction, alpha=settings["lr"])


def train(flags: argparse.Namespace) -> None:
    setup = Setup(flags)
    plain = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEANS, DEVIATIONS)])
    train_set = Cifar10(flags.data, True, plain)
    test_set = None if flags.no_eval else Cifar10(flags.data, False, plain)
    setup.announce(len(train_set))
    batch_size = flags.batch_size // ranks.size()
    samples = batch_size * ranks.size()

    all_labels = torch.tensor(train_set.labels)
    first_flips = torch.randint(2, all_labels.shape, generator=torch.Generator().manual_seed(flags.seed))
    epoch = 0

    def choose(batch: list[int]) -> tuple[Tensor, Tensor]:
        numbers = torch.tensor(batch)
        views = 2 * torch.randint(PLACES**2, numbers.shape) + (first_flips[numbers] + epoch) % 2
        return torch.stack([numbers, views.fill_(PLAIN_VIEW) if flags.no_augment else views], 1), all_labels[numbers]

    loader = setup.loader(range(len(train_set)), batch_size, drop_last=True, collate_fn=choose)
    images = Images(train_set, setup)

    net = Net()
    setup.place_model(net)
    start = synchronised_time()
    if not flags.init:
        net.whiten.weight.detach().copy_(images.whitening_filters())
    model = ranks.data_parallel(net)

    trained = [parameter for parameter in net.groups.parameters() if parameter.requires_grad]
    rates = [([net.whiten.bias], 0.053), ([p for p in trained if p.dim() == 1], 0.053), ([net.head.weight], 0.67)]
    groups = [{"params": params, "lr": lr, "weight_decay": 2e-6 * samples / lr} for params, lr in rates]
    sgd = torch.optim.SGD(groups, momentum=0.85, nesterov=True, fused=setup.fused)
    muon = Muon([p for p in trained if p.dim() == 4], flags.lr, "compile" in flags.tuned)
    lengths = [WHITENING_BIAS_EPOCHS] + 3 * [flags.epochs]
    schedules = [
        (settings, settings["lr"], epochs * len(loader))
        for settings, epochs in zip(sgd.param_groups + muon.param_groups, lengths, strict=True)
    ]

    run = Run(setup, loader)
    for epoch in run.epochs():
        # DistributedDataParallel would wait for the gradient. The rate is 0 by then, so the numbers are the same.
        net.whiten.bias.requires_grad_(epoch < WHITENING_BIAS_EPOCHS or ranks.size() > 1)
        for choices, labels in run.batches():
            for settings, lr, steps in schedules:
                settings["lr"] = lr * max(0, 1 - run.step / steps)
            x = images.batch(choices)
            with setup.autocast():
                loss = nn.functional.cross_entropy(model(x), labels, label_smoothing=0.2)
            net.zero_grad()
            # The rates are for the sum over all ranks' samples.
            (loss * samples).backward()
            sgd.step()
            # Muon's products do not grow with the batch, so they are no part of an image's work.
            if not flags.count:
                muon.step()
            run.record_step(loss, muon)
    if test_set is not None:
        run.evaluate(net, test_set, batch_size)
    ranks.say(f"took {synchronised_time() - start:.2f} s, without reading the data")
    run.finish(net)


if __name__ == "__main__":
    ranks.launch(train, make_parser(__doc__, epochs=8, batch_size=2000, lr=0.24).parse_args())
