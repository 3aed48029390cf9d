"""Made-up data sets in the formats of the real ones, for a machine that has none. A model can learn them."""

import struct
import sys
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

# Written in pieces, since this process's peak memory is where that of the measured programs starts.
PIECE = 1000


def idx_header(*shape: int) -> bytes:
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def noisy_classes(random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten classes and their labels. A tenth of the labels is redrawn, so the loss stays off zero."""
    classes = random.integers(0, 10, count, dtype=np.uint8)
    return classes, np.where(random.random(count) < 0.1, random.permutation(classes), classes)


def blocks(random: np.random.Generator, shape: tuple[int, ...], side: int) -> np.ndarray:
    """Dim patterns, in which each entry of `shape` becomes a square."""
    return random.integers(0, 128, shape, dtype=np.uint8).repeat(side, axis=-2).repeat(side, axis=-1)


def under_noise(random: np.random.Generator, patterns: np.ndarray) -> np.ndarray:
    return patterns + random.integers(0, 128, patterns.shape, dtype=np.uint8)


def mnist(folder: Path) -> None:
    random = np.random.default_rng(0)
    patterns = blocks(random, (10, 7, 7), 4)
    for prefix, count in (("train", 60_000), ("t10k", 10_000)):
        classes, labels = noisy_classes(random, count)
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(idx_header(count) + labels.tobytes())
        with (folder / f"{prefix}-images-idx3-ubyte").open("wb") as file:
            file.write(idx_header(count, 28, 28))
            for piece in classes.reshape(-1, PIECE):
                file.write(under_noise(random, patterns[piece]).tobytes())


def cifar10(folder: Path) -> None:
    random = np.random.default_rng(0)
    patterns = blocks(random, (10, 3, 4, 4), 8).reshape(10, -1)
    for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
        with (folder / f"{name}.bin").open("wb") as file:
            for _ in range(10_000 // PIECE):
                classes, labels = noisy_classes(random, PIECE)
                file.write(np.column_stack([labels, under_noise(random, patterns[classes])]).tobytes())


def pets(folder: Path) -> None:
    """JPEG files of 180 x 180, under train/ and val/. Every other one has an EXIF rotation."""
    random = np.random.default_rng(0)
    for name, pattern in zip(("cat", "dog"), blocks(random, (2, 3, 6, 6), 30), strict=True):
        for split, count in (("train", 128), ("val", 16)):
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = under_noise(random, pattern).transpose(1, 2, 0)
                exif = Image.Exif()
                exif[ExifTags.Base.Orientation] = 6 if number % 2 else 1
                Image.fromarray(pixels).save(folder / split / name / f"{number}.jpg", exif=exif)


def large_photos(folder: Path, count: int) -> None:
    """One class of JPEG files of ImageNet's usual size. All but 16 are links."""
    random = np.random.default_rng(0)
    (folder / "photos").mkdir(parents=True)
    for number in range(count):
        path = folder / "photos" / f"{number}.jpg"
        if number >= 16:
            path.hardlink_to(path.with_name(f"{number % 16}.jpg"))
            continue
        pixels = under_noise(random, blocks(random, (3, 5, 7), 25)).transpose(1, 2, 0)
        Image.fromarray(pixels).resize((500, 375)).save(path, quality=90)


# By the name of the set's folder.
SETS = {"mnist": mnist, "cifar10": cifar10, "pets": pets}

if __name__ == "__main__":
    large_photos(Path(sys.argv[1]), int(sys.argv[2]))
