"""Lays out mnist/, cifar10/ and pets/ for the --data of compare.py. A set that is not given is made up."""

import argparse
import io
import random
import sys
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath
from typing import IO, cast

import generated
import numpy as np
from PIL import Image

CIFAR_FILES = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}
CIFAR_FILE_IMAGES = 10_000


class DataError(Exception):
    pass


def class_folders(split: Path) -> list[Path]:
    return sorted(path for path in split.glob("[!._]*") if path.is_dir())


def cifar_pixels(name: PurePath, content: bytes) -> bytes:
    with Image.open(io.BytesIO(content)) as image:
        if image.size != (32, 32):
            raise DataError(f"{name} is {image.width} x {image.height}, but CIFAR-10's images are 32 x 32")
        return np.asarray(image.convert("RGB")).transpose(2, 0, 1).tobytes()


def cifar_images(names: Iterable[PurePath]) -> list[PurePath]:
    """Those of the form SPLIT/CLASS/FILE, if they are of ten classes."""
    deep = (name.parts[-3:] for name in names)
    images = [PurePath(*parts) for parts in deep if len(parts) == 3 and parts[0] in CIFAR_FILES]
    images = [name for name in images if not name.name.startswith(".")]
    return images if len({name.parent.name for name in images}) == 10 else []


def write_cifar(images: list[PurePath], read: Callable[[PurePath], bytes], folder: Path) -> None:
    """The binary edition. It reads each split in its order, as a compressed archive is slow to go back."""
    classes = sorted({name.parent.name for name in images})
    folder.mkdir()
    for split, files in CIFAR_FILES.items():
        names = [name for name in images if name.parts[0] == split]
        if len(names) != (wanted := len(files) * CIFAR_FILE_IMAGES):
            raise DataError(f"{split}/ has {len(names)} images, but CIFAR-10 has {wanted} there")
        records = [bytes([classes.index(name.parent.name)]) + cifar_pixels(name, read(name)) for name in names]
        random.Random(0).shuffle(records)
        for first, file in enumerate(files):
            (folder / f"{file}.bin").write_bytes(b"".join(records[first :: len(files)]))


def from_archive(path: Path, folder: Path) -> Path:
    """CIFAR-10's images are not unpacked, since writing and deleting 60,000 files can take minutes."""
    if not tarfile.is_tarfile(path):
        raise DataError(f"{path} is neither a folder nor a tar archive")
    with tarfile.open(path) as archive:
        files = {PurePath(*PurePath(member.name).parts[-3:]): member for member in archive if member.isfile()}
        if images := cifar_images(files):
            write_cifar(images, lambda name: cast(IO[bytes], archive.extractfile(files[name])).read(), folder)
            return folder
        archive.extractall(folder, filter="data")
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 and inside[0].is_dir() and inside[0].name != "train" else folder


def from_folder(path: Path, folder: Path) -> Path:
    if images := cifar_images(sorted(path.glob("*/*/*"))):
        write_cifar(images, lambda name: (path / name).read_bytes(), folder)
        return folder
    return path


def add_set(source: Path, out: Path, number: int) -> str:
    """Returns the name of the set that `source` holds."""
    folder = (from_folder if source.is_dir() else from_archive)(source, out / f"unpacked-{number}")
    if any(folder.glob("*idx3?ubyte*")):
        name = "mnist"
    elif any(folder.glob("data_batch_1*")) or any(folder.glob("cifar-10-batches-*")):
        name = "cifar10"
    elif len(class_folders(folder / "train") or class_folders(folder)) == 2:
        name = "pets"
    else:
        raise DataError(f"{source} holds neither MNIST, nor CIFAR-10, nor photos in 2 class folders")
    if (out / name).exists():
        raise DataError(f"{source} is a second {name}")
    (out / name).symlink_to(folder.resolve())
    return name


def sets_in(path: Path) -> list[Path]:
    """A folder may hold several, each under a name that begins with the set's."""
    firsts = (min(path.glob(f"{name}*"), default=None) for name in generated.SETS)
    return [first for first in firsts if first] or [path]


def lay_out(out: Path, paths: list[Path]) -> dict[str, str]:
    """Returns where each set came from."""
    out.mkdir(parents=True)
    sources = [source for path in paths for source in sets_in(path)]
    origins = {add_set(source, out, number): str(source) for number, source in enumerate(sources)}
    for name, generate in generated.SETS.items():
        if name not in origins:
            (out / name).mkdir()
            generate(out / name)
    return {name: origins.get(name, "generated") for name in generated.SETS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="DIR", help="a new folder")
    parser.add_argument("paths", type=Path, nargs="*", metavar="PATH", help="a set, as a folder or a tar archive")
    options = parser.parse_args()
    try:
        print("; ".join(f"{name}: {origin}" for name, origin in lay_out(options.out, options.paths).items()))
    except (DataError, EOFError, OSError, tarfile.TarError) as error:
        sys.exit(f"lay_out: {error}")


if __name__ == "__main__":
    main()
