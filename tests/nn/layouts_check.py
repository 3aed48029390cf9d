"""Holds load_pretrained to models that timm, transformers and torchvision make from a seed, and save in their own way.

The outputs are compared in float64, which shows a wrong epsilon. Variants that Wick cannot build must be refused.
"""

import argparse
import math
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf
from torch.nn.functional import interpolate
from torchvision.models.vision_transformer import interpolate_embeddings

TOLERANCE = 1e-9
# The libraries resample position embeddings in float32, as Wick does.
RESAMPLED_TOLERANCE = 1e-5


@dataclass
class Case:
    name: str
    # From a folder and a batch, to the path of the saved weights and their outputs.
    make: Callable[[Path, torch.Tensor], tuple[Path, torch.Tensor]]
    side: int = 64
    tolerance: float = TOLERANCE
    refusal: str = ""
    quick: bool = False


def perturb(model, batch):
    """A new model hides faults, with its zero heads, tiny layer scales and statistics of 0 and 1."""
    for key, parameter in model.named_parameters():
        if "token" in key or "pos" in key:
            parameter.normal_(0, 0.5)
        elif parameter.squeeze().dim() > 1:
            # Uniform numbers are quicker to draw.
            bound = math.sqrt(3 / parameter[0].numel())
            parameter.uniform_(-bound, bound)
        else:
            parameter.normal_(0 if key.endswith("bias") else 1, 0.1)
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:
        # With statistics from other images alone, a deep model's activations explode, and its rounding errors too.
        model.train()(torch.cat([batch, torch.randn_like(batch)]).float())
    return model.eval()


def from_timm(architecture, folder, batch, saved_side=None, **arguments):
    side = batch.size(2)
    if "_patch" in architecture:
        arguments["img_size"] = saved_side or side
    model = perturb(timm.create_model(architecture, **{"num_classes": 1000, **arguments}), batch)
    save_for_hf(model, folder, safe_serialization=True)
    if saved_side:
        model.set_input_size(img_size=(side, side))
    if architecture == "inception_v3":
        # Wick's takes images that were normalised for ImageNet, as torchvision's does.
        mean, std = (torch.tensor(values, dtype=batch.dtype).view(3, 1, 1) for values in IMAGENET)
        batch = (batch * std + mean - 0.5) / 0.5
    return folder, model.double()(batch)


def from_transformers(kind, folder, batch, as_in_memory=False, **settings):
    kind = getattr(transformers, kind)
    model = perturb(kind(kind.config_class(num_labels=1000, **settings)), batch)
    model.save_pretrained(folder)
    if as_in_memory:
        (folder / "model.safetensors").unlink()
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    if model.config.model_type == "dinov2":
        return folder, model.base_model.double()(batch).pooler_output
    output = model.double()(batch, **({"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}))
    if "logits" in output:
        return folder, output.logits
    return folder, output.last_hidden_state[:, 0] if model.config.model_type == "vit" else output.pooler_output.flatten(
        1
    )


def from_torchvision(name, folder, batch, file="weights.pth", old_key=lambda key: key, **arguments):
    model = perturb(torchvision.models.get_model(name, **arguments), batch)
    # The oldest files count no batches.
    state = {old_key(key): value for key, value in model.state_dict().items() if "num_batches" not in key}
    torch.save(state, folder / file, _use_new_zipfile_serialization=False)
    return folder / file, model.double()(batch)


def from_larger_torchvision_vit(folder, batch):
    state = perturb(torchvision.models.vit_b_32(image_size=160), batch).state_dict()
    old = {
        re.sub(r"mlp\.([03])", lambda found: f"mlp.linear_{int(found[1]) // 3 + 1}", key): state[key] for key in state
    }
    torch.save(old, folder / "weights.pth")
    model = torchvision.models.vit_b_32(image_size=batch.size(2)).eval()
    model.load_state_dict(interpolate_embeddings(batch.size(2), 32, state))
    return folder / "weights.pth", model.double()(batch)


def from_meta(folder, batch):
    """timm's DINOv2 has Meta's keys but for the mask token. Meta's code resamples by a scale, a little too large."""
    model = perturb(timm.create_model("vit_small_patch14_dinov2", img_size=batch.size(2)), batch)
    positions = torch.randn(1, 1 + 37 * 37, 384)
    torch.save({**model.state_dict(), "pos_embed": positions, "mask_token": torch.zeros(1, 384)}, folder / "meta.pth")
    grid = positions[:, 1:].reshape(1, 37, 37, 384).permute(0, 3, 1, 2)
    grid = interpolate(grid, scale_factor=(batch.size(2) // 14 + 0.1) / 37, mode="bicubic")
    model.pos_embed.copy_(torch.cat([positions[:, :1], grid.flatten(2).mT], 1))
    return folder / "meta.pth", model.double()(batch)


def without_config(make, folder, batch):
    result = make(folder, batch)
    (folder / "config.json").unlink()
    return result


def old_densenet_key(key):
    return re.sub(r"(denselayer\d+\.(?:norm|conv))([12])", r"\1.\2", key)


IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
BASIC = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
VIT = {"patch_size": 32, "image_size": 64}
DINOV2 = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 56}
PORTED = {"transform_input": True, "init_weights": False}
GOOGLENET_FILE = "googlenet-1378be20.pth"
TIMM_NAMES = {
    "resnet18": "resnet18",
    "resnext50_32x4d": "resnext50_32x4d",
    "densenet121": "densenet121",
    "efficientnet_b0": "efficientnet_b0",
    "efficientnet_b5": "efficientnet_b5",
    "efficientnet_v2_s": "efficientnetv2_s",
    "efficientnet_v2_m": "efficientnetv2_m",
    "mobilenet_v3_large": "mobilenetv3_large_100",
    "mobilenet_v3_small": "mobilenetv3_small_100",
    "convnext_tiny": "convnext_tiny",
    "vit_b_32": "vit_base_patch32_224",
    "vit_b_16": "deit_base_patch16_224",
}
QUICK = {"efficientnet_b0", "mobilenet_v3_large", "mobilenet_v3_small", "convnext_tiny"}


def by_timm(*arguments, **settings):
    return partial(from_timm, *arguments, **settings)


def by_transformers(*arguments, **settings):
    return partial(from_transformers, *arguments, **settings)


def by_torchvision(*arguments, **settings):
    return partial(from_torchvision, *arguments, **settings)


CASES = {
    **{f"timm {theirs}": Case(ours, by_timm(theirs), quick=ours in QUICK) for ours, theirs in TIMM_NAMES.items()},
    "timm inception_v3": Case("inception_v3", by_timm("inception_v3"), 107),
    "timm dinov2": Case("dinov2_vits14", by_timm("vit_small_patch14_dinov2"), 56),
    "timm dinov2, shrunk": Case(
        "dinov2_vits14", by_timm("vit_small_patch14_dinov2", saved_side=154), 56, RESAMPLED_TOLERANCE
    ),
    "timm vit, enlarged": Case(
        "vit_b_32", by_timm("vit_base_patch32_224", saved_side=64), 96, RESAMPLED_TOLERANCE, quick=True
    ),
    "timm tf_efficientnet_b0": Case(
        "efficientnet_b0", by_timm("tf_efficientnet_b0"), refusal="pads as TensorFlow does"
    ),
    "timm tf_mobilenetv3": Case(
        "mobilenet_v3_small", by_timm("tf_mobilenetv3_small_100"), refusal="pads as TensorFlow does"
    ),
    "timm resnetaa50": Case("resnet50", by_timm("resnetaa50"), refusal="averages before it strides"),
    "timm dilated resnet": Case("resnet18", by_timm("resnet18", output_stride=8), refusal="output_stride"),
    "timm max-pooled resnet": Case("resnet18", by_timm("resnet18", global_pool="max"), refusal="global_pool"),
    "timm without its config": Case(
        "mobilenet_v3_small", partial(without_config, by_timm("mobilenetv3_small_100")), refusal="config.json"
    ),
    "transformers resnet18": Case("resnet18", by_transformers("ResNetModel", **BASIC)),
    "transformers resnet50": Case("resnet50", by_transformers("ResNetForImageClassification")),
    "transformers convnext": Case("convnext_tiny", by_transformers("ConvNextForImageClassification"), quick=True),
    "transformers vit": Case("vit_b_32", by_transformers("ViTForImageClassification", **VIT)),
    "transformers vit, as in memory": Case(
        "vit_b_32", by_transformers("ViTModel", as_in_memory=True, layer_norm_eps=1e-3, **VIT)
    ),
    "transformers vit, enlarged": Case(
        "vit_b_32", by_transformers("ViTForImageClassification", **VIT), 96, RESAMPLED_TOLERANCE
    ),
    "transformers dinov2": Case(
        "dinov2_vits14", by_transformers("Dinov2ForImageClassification", as_in_memory=True, **DINOV2), 56
    ),
    "transformers dinov2, shrunk": Case(
        "dinov2_vits14", by_transformers("Dinov2Model", **DINOV2), 42, RESAMPLED_TOLERANCE
    ),
    "transformers resnet v1": Case(
        "resnet50", by_transformers("ResNetModel", downsample_in_bottleneck=True), refusal="downsample_in_bottleneck"
    ),
    "transformers other heads": Case(
        "dinov2_vits14",
        by_transformers("Dinov2Model", **{**DINOV2, "num_attention_heads": 12}),
        56,
        refusal="num_attention_heads",
    ),
    "transformers quick_gelu": Case(
        "dinov2_vits14", by_transformers("Dinov2Model", hidden_act="quick_gelu", **DINOV2), 56, refusal="quick_gelu"
    ),
    "meta dinov2, shrunk": Case("dinov2_vits14", from_meta, 56, RESAMPLED_TOLERANCE),
    "torchvision old densenet": Case("densenet121", by_torchvision("densenet121", old_key=old_densenet_key)),
    "torchvision old vit, shrunk": Case("vit_b_32", from_larger_torchvision_vit, 96, RESAMPLED_TOLERANCE),
    "torchvision mnasnet": Case("mnasnet0_5", by_torchvision("mnasnet0_5")),
    "torchvision googlenet": Case("googlenet", by_torchvision("googlenet", file=GOOGLENET_FILE, **PORTED)),
    "torchvision googlenet, no auxiliary heads": Case(
        "googlenet", by_torchvision("googlenet", file=GOOGLENET_FILE, aux_logits=False, **PORTED), quick=True
    ),
    "torchvision inception": Case(
        "inception_v3", by_torchvision("inception_v3", file="inception_v3_google-0cc3c7bd.pth", **PORTED), 299
    ),
    "torchvision googlenet, renamed": Case(
        "googlenet", by_torchvision("googlenet", **PORTED), refusal="transform_input"
    ),
}


def check(probe, case):
    torch.manual_seed(0)
    batch = torch.randn(2, 3, case.side, case.side, dtype=torch.float64)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = Path(scratch)
        weights, expected = case.make(folder, batch)
        save_file({"batch": batch}, folder / "batch.safetensors")
        command = [probe, case.name, weights, folder / "out.safetensors", folder / "batch.safetensors"]
        ended = subprocess.run(command, check=False, timeout=1200, stderr=subprocess.PIPE, text=True)
        if case.refusal:
            assert ended.returncode == 1 and case.refusal in ended.stderr, ended.stderr or "it was loaded"
            return "refused"
        assert ended.returncode == 0, ended.stderr
        ours = load_file(folder / "out.safetensors")["logits" if expected.size(1) == 1000 else "features"]
    largest = expected.abs().max()
    assert (expected[0] - expected[1]).abs().max() > largest / 100, "the outputs hardly depend on the input"
    error = ((ours - expected).abs().max() / largest).item()
    assert error <= case.tolerance, f"the outputs differ by {error:.1e} of the largest"
    return f"{error:.1e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("probe", help="the built pretrained_probe")
    parser.add_argument("words", nargs="*", help="run only the cases whose titles hold one of these")
    parser.add_argument("--quick", action="store_true", help="run only a few small models")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    chosen = [title for title in CASES if any(word in title for word in arguments.words or [""])]
    chosen = [title for title in chosen if CASES[title].quick or not arguments.quick]
    assert chosen, "no case has such a title"
    failures = 0
    for title in chosen:
        try:
            print(f"ok      {title}: {check(arguments.probe, CASES[title])}", flush=True)
        except AssertionError as error:
            failures += 1
            print(f"FAILED  {title}: {error}", flush=True)
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
