"""DINOv2 as timm builds it, under the keys of Meta's files. models_check.py compares Wick's with it."""

import timm
import torch
from torch import nn

TIMM_NAMES = {"dinov2_vits14": "vit_small_patch14_dinov2", "dinov2_vitb14": "vit_base_patch14_dinov2"}


def make(name: str, num_classes: int, image_size: int) -> nn.Module:
    # Meta's layer scale starts at 1.
    model: nn.Module = timm.create_model(TIMM_NAMES[name], num_classes=num_classes, img_size=image_size, init_values=1)
    # timm leaves out this key, which only pre-training uses.
    model.register_buffer("mask_token", torch.zeros(1, model.get_parameter("cls_token").size(-1)))
    return model
