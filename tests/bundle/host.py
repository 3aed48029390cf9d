"""The stages that look at the machine: its C library, NVIDIA's libraries, PyTorch and the GPU."""

import importlib.util
import json
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from jobs import Job
from session import Finding, Session, Verdict, fenced, table

# All that a program may load from outside the bundle at its start: glibc.
HOST_LIBRARIES = re.compile(r"lib(c|m|mvec|dl|rt|pthread)\.so|ld-linux")
PIP_FOLDERS = ("cudnn", "nccl", "cu13")
TORCH_VERSIONS = (
    "import torch; print(torch.__version__, 'CUDA', torch.version.cuda, 'cuDNN', torch.backends.cudnn.version())"
)


def toolkits() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if folder]


def library_path() -> str:
    """PyTorch's libraries come first if they are for CUDA 13, so that both sides of a comparison use the same."""
    package = importlib.util.find_spec("nvidia")
    roots = map(Path, package.submodule_search_locations or []) if package else []
    folders = [root / name / "lib" for root in roots if (root / "cu13").is_dir() for name in PIP_FOLDERS]
    folders += [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    folders += [toolkit / name for toolkit in toolkits() for name in ("lib64", "lib")]
    return ":".join(str(folder) for folder in folders if folder.is_dir())


def find_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=":".join(str(toolkit / "bin") for toolkit in toolkits()))


def check_glibc(session: Session) -> Finding:
    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)]

    needed = (session.bundle / "glibc.txt").read_text().strip()
    name, found = platform.libc_ver()
    if name == "glibc" and numbers(found) >= numbers(needed):
        return Finding(Verdict.PASSED, f"The bundle needs glibc {needed}, and the host has {found}")
    has = f"{name} {found}".strip() or "another C library"
    return Finding(Verdict.FAILED, f"The bundle needs glibc {needed}, but the host has {has}: build on an older system")


def stray_libraries(trace: str, bundle: Path) -> list[str]:
    """Those in the loader's trace that are missing, or that come from the host and should not."""
    return [
        f"{name} => {place}"
        for name, place in re.findall(r"^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", trace, re.MULTILINE)
        if place == "not found" or not (HOST_LIBRARIES.match(name) or Path(place).resolve().is_relative_to(bundle))
    ]


def check_libraries(session: Session) -> Finding:
    programs = sorted((session.bundle / "bin").iterdir())
    traces = session.run(*(Job(f"libraries of {path.name}", ["ldd", path]) for path in programs))
    faults = {f"{trace.job.name} {trace.problem}" for trace in traces if trace.problem}
    faults.update(stray for trace in traces for stray in stray_libraries(trace.output, session.bundle))
    if faults:
        return Finding(Verdict.FAILED, "; ".join(sorted(faults)))
    [nvidia] = session.run(Job("NVIDIA's libraries", [session.program("wick-libraries")]))
    if nvidia.problem:
        advice = "cuDNN 9, cuBLASLt 13 and NCCL 2 are sought beside PyTorch, on LD_LIBRARY_PATH and in CUDA_HOME."
        return Finding(Verdict.FAILED, f"wick-libraries {nvidia.problem}", f"{fenced(nvidia.output)}\n\n{advice}")
    summary = f"{len(programs)} programs load only the bundle's libraries, glibc and NVIDIA's"
    return Finding(Verdict.PASSED, summary, fenced(nvidia.output))


def describe_host(session: Session) -> Finding:
    outcomes = session.run(
        Job("PyTorch", [sys.executable, "-c", TORCH_VERSIONS]),
        Job("Driver", ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"]),
    )
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    rows = [
        ("Wick", (session.bundle / "version.txt").read_text()),
        ("System", platform.platform()),
        ("Processor", f"{processor[1] if processor else platform.machine()}, {session.workers} cores"),
        ("Python", platform.python_version()),
        *((outcome.job.name, outcome.problem or outcome.output) for outcome in outcomes),
    ]
    return Finding(Verdict.PASSED, platform.platform(), table(["Part", "Version"], rows))


def find_gpu(session: Session) -> Finding:
    [outcome] = session.run(Job("the GPU", [session.program("wick-device")]))
    if outcome.problem:
        return Finding(Verdict.FAILED, f"There is no usable GPU: {outcome.output.strip() or outcome.problem}")
    return Finding(Verdict.PASSED, outcome.output.strip())


def describe_device(session: Session) -> Finding:
    path = session.out / "device.json"
    [outcome] = session.run(Job("the device description", [session.program("wick-device"), path]))
    if outcome.problem:
        return Finding(Verdict.FAILED, f"wick-device {outcome.problem}", fenced(outcome.output))
    text = path.read_text()
    return Finding(
        Verdict.PASSED, f"device.json holds {len(json.loads(text))} properties for the emulator", fenced(text)
    )
