"""Holds exported files to onnx.checker and ONNX Runtime: every public op, each form of run, and whole models."""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from manual_check import manuals_probabilities
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
TOLERANCE = 1e-4
OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "over", "==": "eq", "!=": "ne", "<": "lt", "<=": "le"}
OPERATORS |= {">": "gt", ">=": "ge", "&": "and", "|": "or", "~": "not", "[]": "index"}
OPERATORS |= {f"{symbol}=": f"{OPERATORS[symbol]}_assign" for symbol in "+-*/"}
# These return a tensor, but compute nothing.
NO_OPS = {"grad", "requires_grad_", "packed_on_cpu"}
LOSSES = ["cross_entropy", "nll_loss", "mse_loss", "l1_loss", "smooth_l1_loss", "binary_cross_entropy_with_logits"]
IN_PLACE = ["copy_", "fill_", "zero_", "add_", "sub_", "mul_", "div_", "uniform_", "normal_"]
RANDOM = ["dropout.1", "dropout2d.1", "stochastic_depth.1", "scaled_dot_product_attention.4"]
REFUSALS = {"index.2": "picks by a mask", "roll.1": "name the dimensions"}
REFUSALS |= {f"{name}.0": f"{name} is of a loss" for name in LOSSES}
REFUSALS |= {f"{name}.0": "works in place" for name in IN_PLACE}
REFUSALS |= dict.fromkeys(RANDOM, "draws random numbers")
SECOND_READER = ["resnet18", "vit_b_16"]


def public_ops():
    """The functions of the public headers in ops/, and the methods of Tensor, that give tensors."""
    lists = re.findall(r"wick_public_headers\(([^)]*)\)", (ROOT / "ops/CMakeLists.txt").read_text())
    headers = [ROOT / "tensor/tensor.h", *(ROOT / "ops" / name for name in " ".join(lists).split())]
    declaration = r"^ *(?:\[\[nodiscard]] )?(?:Tensor|ValuesAndIndices|std::vector<Tensor>)\s(?:operator(\S+?)|(\w+))\("
    found = [pair for path in headers for pair in re.findall(declaration, path.read_text(), re.MULTILINE)]
    return {name or OPERATORS[symbol] for symbol, name in found} - NO_OPS


def operators_in(path):
    return [node.op_type for node in onnx.load(path, load_external_data=False).graph.node]


def compare(path, scale=lambda wanted: 1):
    """Checks the file, and returns how far ONNX Runtime's outputs are from Wick's."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    (port,) = session.get_inputs()
    assert port.shape[0] == "batch"
    tensors = load_file(path.with_suffix(".safetensors"))
    largest = 0.0
    for size in (1, 5):
        (got,) = session.run(None, {port.name: tensors[f"input{size}"]})
        wanted = tensors[f"output{size}"]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{path.stem}: {got.dtype} {got.shape}"
        finite = np.isfinite(wanted)
        np.testing.assert_array_equal(got[~finite], wanted[~finite], err_msg=path.stem)
        got, wanted = (values[finite].astype(np.float64) for values in (got, wanted))
        error = (np.abs(got - wanted) / scale(wanted)).max(initial=0)
        assert error <= TOLERANCE, f"{path.stem}: off by {error:.1e} at a batch of {size}"
        largest = max(largest, error)
    return largest


def check_ops(folder):
    covered = {path.name.partition(".")[0] for path in folder.iterdir()}
    assert covered == public_ops(), f"each public op needs a case in probe_ops.cpp: {covered ^ public_ops()}"
    refusals = {path.stem: path.read_text() for path in folder.glob("*.txt")}
    assert refusals.keys() == REFUSALS.keys(), {name: refusals.get(name) for name in refusals.keys() ^ REFUSALS.keys()}
    for name, text in refusals.items():
        assert REFUSALS[name] in text, text
    files = sorted(folder.glob("*.onnx"))
    largest = max(compare(path, lambda wanted: np.maximum(np.abs(wanted), 1)) for path in files)
    for number, left in enumerate([0, 0, 0, 1, 1, 1]):
        assert operators_in(folder / f"batch_norm.{number}.onnx").count("BatchNormalization") == left, number
    print(f"{len(covered)} ops: {len(files)} files within {largest:.1e}, and {len(refusals)} refusals")


def check_runs(folder):
    files = sorted(folder.glob("*.onnx"))
    largest = max(compare(path) for path in files)
    photos = list(folder.glob("*.png"))
    assert len(photos) == len(files) - 1
    for photo in photos:
        got = list(manuals_probabilities(photo.with_suffix(".onnx"), photo).values())
        np.testing.assert_allclose(got, np.load(photo.with_suffix(".npy")), atol=TOLERANCE, err_msg=photo.stem)
    model = onnxruntime.InferenceSession(folder / "plain.onnx")
    assert [(port.name, port.type, port.shape) for port in model.get_inputs() + model.get_outputs()] == [
        ("images", "tensor(uint8)", ["batch", 4, 6, 3]),
        ("probabilities", "tensor(float)", ["batch", 2]),
    ]
    assert json.loads(model.get_modelmeta().custom_metadata_map["classes"]) == ['a"\\', "é"]
    assert [path.name for path in folder.glob("*.data")] == ["external.onnx.data"]
    assert (folder / "external.onnx").stat().st_size < 2000
    print(f"{len(photos)} runs, and external data: within {largest:.1e}")


def check_with_opencv(path, tensors):
    import cv2

    net = cv2.dnn.readNetFromONNX(str(path))
    for size in (1, 5):
        net.setInput(tensors[f"input{size}"])
        error = np.abs(net.forward() - tensors[f"output{size}"]).max()
        print(f"    in OpenCV {cv2.__version__}, at a batch of {size}: within {error:.1e}")
        assert error <= TOLERANCE


def check_model(path):
    assert path.exists(), path.with_suffix(".txt").read_text()
    tensors = load_file(path.with_suffix(".safetensors"))
    spread = tensors["output5"].std(0).max()
    print(f"{path.stem:32} within {compare(path):.1e}, of outputs that vary by {spread:.1e}", flush=True)
    assert spread > 100 * TOLERANCE, "the model must tell the images apart for this to show anything"
    if "resnet" in path.stem:
        assert "BatchNormalization" not in operators_in(path)
    if path.stem in SECOND_READER:
        check_with_opencv(path, tensors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", type=Path, help="the program onnx_probe")
    parser.add_argument("cases", nargs="*", help="only these: ops, runs, or the names of models")
    parser.add_argument("--full", action="store_true", help="also a member of each family at full size")
    arguments = parser.parse_args()

    def probe(*words):
        return subprocess.run([arguments.probe, *words], check=True, stdout=subprocess.PIPE, text=True).stdout.split()

    cases = ["ops", "runs", *probe("list", "quick"), *(probe("list", "full") if arguments.full else [])]
    for case in arguments.cases or cases:
        with tempfile.TemporaryDirectory() as scratch:
            probe(scratch, case)
            if case == "ops":
                check_ops(Path(scratch))
            elif case == "runs":
                check_runs(Path(scratch))
            else:
                check_model(Path(scratch, f"{case}.onnx"))


if __name__ == "__main__":
    main()
