"""The PyTorch twin of wick-finetune: a pretrained ResNet on CIFAR-10 or a folder of photos."""

import argparse
import contextlib
import json
import os
from pathlib import Path

import ranks
import torch
from harness import Run, Setup, load_weights, make_parser
from sets import Cifar10, Photos, Transform, find_cifar
from torch import nn
from torch.utils.data import Dataset
from torchvision import models, transforms

TEST_FOLDERS = ("val", "valid", "validation", "test")


def source_of(flags: argparse.Namespace) -> str | None:
    return None if flags.init or flags.pretrained == "none" else flags.pretrained or f"hf:timm/{flags.model}.tv_in1k"


def fetch(source: str, name: str = "model.safetensors") -> Path:
    if not source.startswith("hf:"):
        return Path(source)
    repository = source.removeprefix("hf:")
    path = Path(torch.hub.get_dir(), "checkpoints", f"{repository.replace('/', '--')}--{name}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        torch.hub.download_url_to_file(f"{hub}/{repository}/resolve/main/{name}", str(path))
    return path


def resizing(flags: argparse.Namespace) -> tuple[int, transforms.InterpolationMode]:
    """The shorter side before a crop of 224, and the filter, as the weights' config on the hub gives them."""
    source = source_of(flags)
    if source is None or not source.startswith("hf:"):
        return 256, transforms.InterpolationMode.BILINEAR
    config = json.loads(fetch(source, "config.json").read_text())["pretrained_cfg"]
    return int(224 / config["crop_pct"]), transforms.InterpolationMode(config["interpolation"])


def load_sets(flags: argparse.Namespace) -> tuple[Dataset, Dataset | None]:
    def pipeline(*steps: object) -> Transform:
        normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        return transforms.Compose([*steps, normalise] if flags.fix_quirks else steps)

    side, to_tensor = flags.image_size, transforms.ToTensor()
    if find_cifar(flags.data):
        plain = pipeline(to_tensor, transforms.Resize((side, side)))
        return Cifar10(flags.data, True, plain), None if flags.no_eval else Cifar10(flags.data, False, plain)

    resized, mode = resizing(flags)
    centre = pipeline(transforms.Resize(side * resized // 224, mode), transforms.CenterCrop(side), to_tensor)
    crop = transforms.RandomResizedCrop(side, (0.35, 1), interpolation=mode)
    random = pipeline(crop, transforms.RandomHorizontalFlip(), to_tensor)
    is_split = any(path.is_dir() for path in flags.data.glob("train/*"))
    root = flags.data / "train" if is_split else flags.data
    train_set = Photos(root, centre if flags.no_augment else random, flags)
    tests = [flags.data / name for name in TEST_FOLDERS if is_split and (flags.data / name).is_dir()]
    if flags.no_eval or not tests:
        return train_set, None
    return train_set, Photos(tests[0], centre, flags, train_set.classes)


def make_model(flags: argparse.Namespace, classes: int) -> nn.Module:
    net = models.get_model(flags.model)
    features = net.fc.in_features
    net.fc = nn.Identity()
    # DistributedDataParallel hands them on to the other ranks.
    if ranks.rank() == 0 and (source := source_of(flags)):
        weights = load_weights(fetch(source))
        net.load_state_dict({key: tensor for key, tensor in weights.items() if not key.startswith("fc.")})
    net.fc = nn.Sequential(nn.Linear(features, classes), *([] if flags.fix_quirks else [nn.Softmax(1)]))
    return net


def train(flags: argparse.Namespace) -> None:
    setup = Setup(flags)
    train_set, test_set = load_sets(flags)
    setup.announce(len(train_set))
    net = setup.place_model(make_model(flags, len(train_set.classes)))
    # Horovod leaves each rank its own running statistics.
    model = ranks.data_parallel(net, broadcast_buffers=False)
    adam = torch.optim.Adam(net.parameters(), flags.lr, fused=setup.fused)
    criterion = nn.functional.cross_entropy if flags.fix_quirks else nn.functional.nll_loss

    run = Run(setup, setup.loader(train_set, flags.batch_size // ranks.size(), gpu_workers=1))
    for _ in run.epochs():
        for images, labels in run.batches():
            adam.zero_grad()
            count = min(flags.accumulate, len(labels))
            losses: list[torch.Tensor] = []
            for x, y in zip(images.tensor_split(count), labels.tensor_split(count), strict=True):
                syncs = ranks.size() == 1 or len(losses) + 1 == count
                with contextlib.nullcontext() if syncs else model.no_sync():
                    with setup.autocast():
                        losses.append(criterion(model(x), y) * (len(y) / len(labels)))
                    losses[-1].backward()
            adam.step()
            run.record_step(torch.stack(losses).sum(), adam)
    if test_set is not None:
        run.evaluate(net, test_set, 16, criterion)
    run.finish(net)


if __name__ == "__main__":
    parser = make_parser(__doc__, epochs=4, batch_size=256, lr=0.001, seed=42, has_quirks=True)
    parser.add_argument("--model", choices=[f"resnet{depth}" for depth in (18, 34, 50, 101, 152)], default="resnet50")
    parser.add_argument("--pretrained")
    parser.add_argument("--accumulate", type=int, default=1)
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--skip-bad-images", action="store_true")
    parser.add_argument("--apply-exif", action="store_true")
    ranks.launch(train, parser.parse_args())
