"""The shortest way in PyTorch from saved weights to a class: it draws no weights, and copies none."""

import sys

import torch
from safetensors.torch import load_file
from torchvision import models

if __name__ == "__main__":
    name, weights, example = sys.argv[1:]
    with torch.device("meta"):
        net = models.get_model(name)
    net.load_state_dict(load_file(weights), assign=True)
    with torch.inference_mode():
        print(net.eval()(load_file(example)["image"]).argmax().item(), flush=True)
