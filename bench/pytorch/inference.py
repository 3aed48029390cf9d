"""The twin of wick-bench-inference, in eager PyTorch and in ONNX Runtime. It answers each line of its input.

`MODEL` writes that model's files to the folder unless they are there, and loads it. `pytorch SECONDS` and
`onnxruntime SECONDS` give the median time of a call in that long, and the logits.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torchvision import models

# isort: split
# It comes last, since PyTorch may need a newer C++ library than the one that this would load.
import onnxruntime


def write_files(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    net, image = models.get_model(name), torch.randn(1, 3, 224, 224)
    # As they are made, some models give zeros or subnormal numbers, which would test nothing or be slow.
    for key, parameter in net.named_parameters():
        if key.endswith(("layer_scale", "heads.head.weight")):
            torch.nn.init.normal_(parameter, std=0.1)
    if norms := [module for module in net.modules() if isinstance(module, torch.nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = 1
        with torch.no_grad():
            net(torch.cat([image, torch.randn_like(image)]))
    net.eval()
    partial = folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    save_file(net.state_dict(), partial / "weights.safetensors")
    save_file({"image": image}, partial / "image.safetensors")
    torch.onnx.export(net, (image,), partial / "model.onnx", input_names=["image"], opset_version=17, dynamo=False)
    partial.rename(folder)


def runtimes(name: str, folder: Path) -> dict[str, Callable[[], torch.Tensor]]:
    if not folder.exists():
        write_files(name, folder)
    with torch.device("meta"):
        net = models.get_model(name)
    net.load_state_dict({key: x.clone() for key, x in load_file(folder / "weights.safetensors").items()}, assign=True)
    net.eval().to(memory_format=torch.channels_last)
    image = load_file(folder / "image.safetensors")["image"]
    channels_last, feed = image.contiguous(memory_format=torch.channels_last), {"image": image.numpy()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    return {"pytorch": lambda: net(channels_last), "onnxruntime": lambda: session.run(None, feed)[0]}


@torch.inference_mode()
def measure(call: Callable[[], torch.Tensor], seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        logits = call()
        times.append(time.perf_counter() - start)
    return [statistics.median(times), *logits[0].tolist()]


if __name__ == "__main__":
    for line in sys.stdin:
        match line.split():
            case [name]:
                calls = runtimes(name, Path(sys.argv[1]) / name)
                print(torch.__version__, onnxruntime.__version__, flush=True)
            case [runtime, seconds]:
                print(*measure(calls[runtime], float(seconds)), flush=True)
