"""The size of Wick and the time that the README's program takes to compile, beside LibTorch's."""

import argparse
import re
import resource
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

README = Path(__file__).resolve().parent.parent / "README.md"

# The README's program, in LibTorch.
TORCH_PROGRAM = """
#include <torch/torch.h>
using namespace torch;

struct Net : nn::Module {
  nn::Sequential features = register_module("features", nn::Sequential(
      nn::Conv2d(nn::Conv2dOptions(1, 32, 3).padding(1)), nn::ReLU(), nn::MaxPool2d(2)));
  nn::Linear head = register_module("head", nn::Linear(32 * 14 * 14, 10));

  Tensor forward(const Tensor& x) { return head(flatten(features->forward(x), 1)); }
};

int main() {
  auto net = std::make_shared<Net>();
  optim::Adam adam(net->parameters(), optim::AdamOptions(1e-2));
  auto batches = data::make_data_loader(data::datasets::MNIST("data").map(data::transforms::Stack<>()), 128);
  for (auto& batch : *batches) {
    adam.zero_grad();
    nn::functional::cross_entropy(net->forward(batch.data), batch.target).backward();
    adam.step();
  }
  save(net, "model.pt");
}
"""

# Every C++ program loads these.
RUNTIME = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


@dataclass
class Framework:
    name: str
    program: str
    includes: list[Path]
    libraries: list[Path]


def library_in(prefix: Path, name: str) -> Path:
    found = sorted(prefix.glob(f"lib*/{name}")) or sorted(prefix.glob(f"lib/*/{name}"))
    if not found:
        raise SystemExit(f"{prefix} has no lib/{name}")
    return found[0].resolve()


def readme_program() -> str:
    return README.read_text(encoding="utf-8").partition("```cpp\n")[2].partition("```")[0]


def stripped_megabytes(libraries: list[Path], scratch: Path) -> float:
    total = 0
    for library in libraries:
        # For an archive this keeps the symbols that linking needs.
        subprocess.run(["strip", "--strip-unneeded", "-o", scratch / "stripped", library], check=True)
        total += (scratch / "stripped").stat().st_size
    return total / 1e6


def loaded_with(libraries: list[Path]) -> list[Path]:
    """What the libraries bring in at a program's start, largest first."""
    trace = subprocess.run(["ldd", *libraries], check=True, capture_output=True, text=True).stdout
    files = {Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.+) \(", trace) if not RUNTIME.match(name)}
    return sorted(files - set(libraries), key=lambda file: -file.stat().st_size)


def cpu_seconds(command: list[str | Path]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report(framework: Framework, compiler: str, repeats: int, scratch: Path) -> None:
    print(framework.name)
    print(f"  shared, stripped: {stripped_megabytes(framework.libraries, scratch):.1f} MB")
    others = loaded_with(framework.libraries)
    largest = ", ".join(f"{file.name} {file.stat().st_size / 1e6:.1f}" for file in others[:5])
    print(
        f"  also loads {len(others)} libraries: {sum(file.stat().st_size for file in others) / 1e6:.1f} MB ({largest})"
    )

    source, compiled = scratch / "program.cpp", scratch / "program.o"
    source.write_text(framework.program, encoding="utf-8")
    includes = [f"-isystem{folder}" for folder in framework.includes]
    commands: dict[str, list[str | Path]] = {
        "compile": [compiler, "-std=c++20", "-O2", *includes, "-c", source, "-o", compiled],
        # conda's LibTorch brings a newer C++ library than the compiler's.
        "link": [compiler, compiled, *framework.libraries, "-Wl,--allow-shlib-undefined", "-o", scratch / "program"],
    }
    for title, command in commands.items():
        seconds = [cpu_seconds(command) for _ in range(repeats)]
        print(f"  {title}: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wick", type=Path, help="the prefix of an installed shared Wick")
    parser.add_argument("--static", type=Path, help="libwick.a")
    parser.add_argument("--torch", type=Path, help="the folder that holds LibTorch's include/ and lib/")
    parser.add_argument("--compiler", default="g++", help="it must not be ccache in disguise")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    frameworks = [
        Framework("Wick", readme_program(), [options.wick / "include"], [library_in(options.wick, "libwick.so")])
    ]
    if options.torch:
        includes = [options.torch / "include", options.torch / "include/torch/csrc/api/include"]
        libraries = [library_in(options.torch, name) for name in ("libtorch.so", "libtorch_cpu.so", "libc10.so")]
        frameworks.append(Framework("LibTorch", TORCH_PROGRAM, includes, libraries))

    with tempfile.TemporaryDirectory() as scratch:
        if options.static:
            print(f"Wick, static, stripped: {stripped_megabytes([options.static], Path(scratch)):.1f} MB")
        for framework in frameworks:
            report(framework, options.compiler, options.repeats, Path(scratch))


if __name__ == "__main__":
    main()
