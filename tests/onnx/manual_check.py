"""Runs the Python of docs/onnx.md on exported runs, and holds it to `wick predict`."""

import argparse
import contextlib
import io
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from PIL import Image

PAGE = Path(__file__).parents[2] / "docs/onnx.md"
TOLERANCE = 1e-3
ORIENTATION_TAG = 0x112
SMALL = "--model resnet18 --pretrained none --image-size 56 --epochs 2 --lr 1e-4 --device cpu"


def run(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, timeout=600).stdout


def manuals_probabilities(model, photo):
    (lines,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert sum(map(bool, lines.splitlines())) <= 10
    with mock.patch.object(sys, "argv", ["", str(model), str(photo)]), contextlib.redirect_stdout(io.StringIO()) as out:
        exec(lines, {})
    return json.loads(out.getvalue())


def write_odd_photos(photos, folder):
    """Crops with odd margins that are turned, transparent, grey, of a palette, CMYK and tall, in two classes."""
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = 6
    kinds = [("RGB", "jpg"), ("RGB", "jpg"), ("RGBA", "png"), ("L", "jpg"), ("P", "png"), ("CMYK", "jpg")]
    paths = []
    for i, (mode, ending) in enumerate(kinds):
        image = Image.open(photos[i % len(photos)]).convert("RGB").crop((5 * i, 0, 101 + 17 * i, 140)).convert(mode)
        if mode == "RGBA":
            image.putalpha(Image.linear_gradient("L").resize(image.size))
        paths.append(folder / "ab"[i % 2] / f"{i}.{ending}")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        image.save(paths[-1], **({"exif": exif} if i == 1 else {}))
    # Pillow 13 would shrink the height of this one first.
    paths.append(folder / "a" / "tall.png")
    Image.open(photos[0]).convert("RGB").resize((300, 900)).save(paths[-1])
    return paths


def check(wick, folder, photos, scratch):
    model = scratch / "model.onnx"
    run(wick, "export", folder, model)
    onnx.checker.check_model(model, full_check=True)
    theirs = [manuals_probabilities(model, photo) for photo in photos]
    answers = json.loads(run(wick, "predict", folder, *photos, "--json", "--device", "cpu", "--top", "100000"))
    ours = [{guess["class"]: guess["probability"] for guess in row["predictions"]} for row in answers]
    assert ours[0].keys() == theirs[0].keys()
    wanted, got = (np.array([[row[name] for name in theirs[0]] for row in rows]) for rows in (ours, theirs))
    largest = np.abs(got - wanted).max()
    spread = np.ptp(wanted, axis=0).max()
    print(f"{folder.name}: within {largest:.1e} on {len(photos)} photos, whose probabilities vary by {spread:.1e}")
    assert largest <= TOLERANCE
    assert spread > 10 * TOLERANCE, "the model must tell the photos apart"

    height, width, channels = onnxruntime.InferenceSession(model).get_inputs()[0].shape[1:]
    again = [wick, "export", folder, model, "--raw"]
    assert b"give --overwrite" in subprocess.run(again, capture_output=True, check=False).stderr
    run(*again, "--overwrite")
    raw = onnxruntime.InferenceSession(model)
    (scores,) = raw.run(["output"], {"input": np.zeros((2, channels, height, width), np.float32)})
    assert scores.shape == (2, len(theirs[0]))
    model.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of wick and wick-finetune")
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("runs", type=Path, nargs="*", help="runs to check, in place of two small new ones")
    parser.add_argument("--most", type=int, default=20, help="how many of the photos to take")
    arguments = parser.parse_args()
    photos = sorted(path for path in arguments.photos.rglob("*") if path.suffix.lower() in {".jpg", ".jpeg"})
    assert photos, f"{arguments.photos} holds no JPEG files"
    photos = photos[:: max(len(photos) // arguments.most, 1)][: arguments.most]

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photos += write_odd_photos(photos, scratch / "set")
        runs = arguments.runs
        if not runs:
            runs = [scratch / "train", scratch / "finetune-with-quirks"]
            flags = ["--data", scratch / "set", *SMALL.split()]
            run(arguments.programs / "wick", "train", "--out", runs[0], *flags)
            run(arguments.programs / "wick-finetune", "--out", runs[1], "--keep-quirks", *flags)
        for folder in runs:
            check(arguments.programs / "wick", folder, photos, scratch)


if __name__ == "__main__":
    main()
