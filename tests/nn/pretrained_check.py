"""Holds real pretrained models in Wick to timm's and transformers' outputs, from the hub and the JPEG files on."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

TOLERANCE = 1e-3
# The references do not ask the hub, so they find their files only if Wick left the cache as huggingface_hub would.
CACHED = {"local_files_only": True}


def by_timm(repository, images):
    folder = Path(hf_hub_download(repository, "config.json", **CACHED)).parent
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return "logits", model(torch.stack([prepare(image) for image in images])), []


def by_transformers(repository, images):
    prepare = transformers.AutoImageProcessor.from_pretrained(repository, backend="pil", **CACHED)
    batch = prepare(images, return_tensors="pt")
    if "dinov2" in repository:
        return "features", transformers.AutoModel.from_pretrained(repository, **CACHED)(**batch).pooler_output, []
    model = transformers.AutoModelForImageClassification.from_pretrained(repository, **CACHED)
    return "logits", model(**batch).logits, [model.config.id2label[i] for i in range(model.config.num_labels)]


CASES = [
    ("resnet50", "timm/resnet50.a1_in1k", by_timm),
    ("resnet50", "microsoft/resnet-50", by_transformers),
    ("vit_b_16", "google/vit-base-patch16-224", by_transformers),
    ("dinov2_vits14", "facebook/dinov2-small", by_transformers),
]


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
    images = [Image.open(photo).convert("RGB") for photo in photos]
    transformers.logging.disable_progress_bar()

    for name, repository, reference in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "outputs.safetensors")
            command = [arguments.probe, name, f"hf:{repository}", output, *photos]
            printed = subprocess.run(command, check=True, timeout=1200, stdout=subprocess.PIPE, text=True).stdout
            ours = load_file(output)
        with torch.no_grad():
            kind, theirs, class_names = reference(repository, images)
        assert printed.splitlines() == class_names, f"{repository}: the class names differ"
        largest = (ours[kind] - theirs).abs().max().item()
        print(f"On {len(photos)} photos, the {kind} of {repository} differ by at most {largest:.1e}", flush=True)
        assert largest <= TOLERANCE


if __name__ == "__main__":
    main()
