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
from session import Finding, Session, Verdict, absent, fenced, table

# All that a program may load from outside the bundle at its start: glibc.
HOST_LIBRARIES = re.compile(r"lib(c|m|mvec|dl|rt|pthread)\.so|ld-linux")
LOAD_LIBRARY = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
TORCH_VERSIONS = (
    "import torch; print(torch.__version__, 'CUDA', torch.version.cuda, 'cuDNN', torch.backends.cudnn.version())"
)


def toolkits() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if folder]


def package_folders(name: str) -> list[Path]:
    package = importlib.util.find_spec(name)
    return [Path(folder) for folder in package.submodule_search_locations or []] if package else []


def cuda_version(bundle: Path) -> str:
    return (bundle / "cuda.txt").read_text().strip()


def library_path(bundle: Path, scratch: Path) -> str:
    """PyTorch's libraries come first if they are for the bundle's CUDA, so that both sides use the same."""
    cuda = cuda_version(bundle)
    roots = [root for root in package_folders("nvidia") if any(root.glob(f"*/lib/libcublasLt.so.{cuda}"))]
    folders = [folder for root in roots for folder in sorted(root.glob("*/lib"))]
    folders += [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    folders += [toolkit / name for toolkit in toolkits() for name in ("lib64", "lib", "extras/CUPTI/lib64")]
    # torchvision's wheel has nvJPEG under a name with a hash in it, which the loader would not find.
    for package in package_folders("torchvision")[:1]:
        for library in sorted(package.parent.glob(f"torchvision.libs/libnvjpeg*.so.{cuda}*"))[:1]:
            folders.append(scratch / "lib")
            folders[-1].mkdir()
            (folders[-1] / f"libnvjpeg.so.{cuda}").symlink_to(library)
    return ":".join(str(folder) for folder in folders if folder.is_dir())


def find_nvjpeg(session: Session) -> Finding:
    """It asks the loader, which also knows the system's folders."""
    name = f"libnvjpeg.so.{cuda_version(session.bundle)}"
    [outcome] = session.run(Job("nvJPEG", [sys.executable, "-c", LOAD_LIBRARY, name]))
    if path := re.search(r"/.*libnvjpeg.*", "" if outcome.problem else outcome.output):
        return Finding(Verdict.PASSED, f"nvJPEG is {path[0]}")
    return Finding(Verdict.SKIPPED, f"{name} is not in CUDA's folder, pip's nvidia folder or torchvision's wheel")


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
    if not session.program("wick-libraries").exists():
        return absent("wick-libraries")
    [nvidia] = session.run(Job("NVIDIA's libraries", [session.program("wick-libraries")]))
    if nvidia.problem:
        advice = "cuDNN, cuBLASLt and NCCL are sought beside PyTorch, on LD_LIBRARY_PATH and in CUDA_HOME."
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
        ("Shared memory, for PyTorch's loaders", f"{shutil.disk_usage('/dev/shm').free / 1e9:.1f} GB"),
        ("Python", platform.python_version()),
        *((outcome.job.name, outcome.problem or outcome.output) for outcome in outcomes),
    ]
    return Finding(Verdict.PASSED, platform.platform(), table(["Part", "Version"], rows))


def probe(session: Session) -> Finding:
    glibc = check_glibc(session)
    if glibc.verdict is Verdict.FAILED or not session.on_gpu:
        return glibc
    [outcome] = session.run(Job("the GPU", [session.program("wick-device")]))
    if outcome.problem:
        return Finding(Verdict.FAILED, f"There is no usable GPU: {outcome.output.strip() or outcome.problem}")
    return Finding(Verdict.PASSED, outcome.output.strip())


def describe_device(session: Session) -> Finding:
    if not session.on_gpu:
        return Finding(Verdict.SKIPPED, "There is no card to describe")
    path = session.out / "device.json"
    [outcome] = session.run(Job("the device description", [session.program("wick-device"), path]))
    if outcome.problem:
        return Finding(Verdict.FAILED, f"wick-device {outcome.problem}", fenced(outcome.output))
    text = path.read_text()
    return Finding(
        Verdict.PASSED, f"device.json holds {len(json.loads(text))} properties for the emulator", fenced(text)
    )
