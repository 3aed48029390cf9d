"""Holds a pretrained ResNet-50 in Wick to PyTorch's logits, from the hub and the JPEG files on."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torchvision import models, transforms

REPOSITORY = "timm/resnet50.a1_in1k"
TOLERANCE = 1e-3
# As the repository's config.json has it.
PREPARE = transforms.Compose(
    [
        transforms.Resize(235, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", help="the built pretrained_probe")
    parser.add_argument("folder", type=Path, help="of JPEG photos")
    parser.add_argument("--most", type=int, default=40, help="photos to take, spread over the folder")
    arguments = parser.parse_args()
    folder = arguments.folder
    found = sorted(str(path) for path in folder.rglob("*") if path.suffix.lower() in {".jpg", ".jpeg"})
    assert found, f"{folder} holds no JPEG files"
    photos = found[:: -(-len(found) // arguments.most)]

    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "logits.safetensors")
        subprocess.run([arguments.probe, f"hf:{REPOSITORY}", output, *photos], check=True, timeout=1200)
        ours = load_file(output)

    model = models.resnet50().eval()
    # Without asking the hub, so the file is found only if Wick left the cache as huggingface_hub would.
    model.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors", local_files_only=True)))
    with torch.no_grad():
        differences = [model(PREPARE(Image.open(photo).convert("RGB"))[None]) - ours[photo] for photo in photos]
    largest = torch.cat(differences).abs().max().item()
    print(f"On {len(photos)} photos, {REPOSITORY}'s logits differ from PyTorch's by at most {largest:.1e}")
    assert largest <= TOLERANCE


if __name__ == "__main__":
    main()
