"""What the PyTorch twins share with Wick's recipes: the flags, the loaders, the output files and the evaluation."""

import argparse
import collections
import contextlib
import ctypes
import json
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ranks
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from torch.utils.flop_counter import FlopCounterMode

Loss = Callable[[Tensor, Tensor], Tensor]
TUNINGS = ("channels-last", "fused", "pages", "workers", "compile")


def make_parser(
    about: str | None, *, epochs: int, batch_size: int, lr: float, seed: int = 0, has_quirks: bool = False
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about, epilog="The other flags mean what they do in Wick's recipe.")
    parser.add_argument("--tuned", nargs="+", default=(), choices=TUNINGS, help="with any of them, cuDNN is timed")
    parser.add_argument("--count", action="store_true", help="write work.json: the images, and the FLOP for each")
    parser.add_argument("--profile", action="store_true", help="write kernels.json, from the second half of the steps")
    parser.add_argument("--replay", type=Path, metavar="DIR", help="train on the images of Wick's --dump-batches")
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path)
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--batch-size", type=int, default=batch_size)
    parser.add_argument("--lr", type=float, default=lr)
    parser.add_argument("--seed", type=int, default=seed)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16", "fp64"])
    parser.add_argument("--nproc", type=int, default=1)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--init", type=Path)
    for switch in ("overwrite", "deterministic", "no-shuffle", "no-augment", "no-eval"):
        parser.add_argument(f"--{switch}", action="store_true")
    for switch, value in (("--fix-quirks", True), ("--keep-quirks", False)):
        shown = None if has_quirks else argparse.SUPPRESS
        parser.add_argument(switch, dest="fix_quirks", action="store_const", const=value, default=True, help=shown)
    return parser


def keep_freed_pages() -> None:
    """Stops glibc from handing large blocks back to the system, which costs page faults in every step."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    if not (libc.mallopt(m_mmap_max, 0) and libc.mallopt(m_trim_threshold, 2**31 - 1)):
        sys.exit("--tuned: the C library refused the allocator settings")


def convolution_backward_flop(grad: Sequence[int], _x: object, weight: Sequence[int], *rest: Any, **_: object) -> int:
    """Each gradient costs a forward pass. PyTorch's own count for the filters' is too high by the number of groups."""
    needs_input, needs_weight = rest[-1][:2]
    return 2 * math.prod(grad) * math.prod(weight[1:]) * (int(needs_input) + int(needs_weight))


def load_weights(path: Path) -> dict[str, Tensor]:
    return load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)


class Setup:
    """Applies the flags to PyTorch in one rank, and puts models and batches where they ask."""

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.gpu: bool = flags.device == "cuda" or (flags.device == "auto" and torch.cuda.is_available())
        self.device = torch.device("cuda" if self.gpu else "cpu")
        self.precision: str = flags.precision or ("tf32" if self.gpu else "fp32")
        if self.precision == "tf32" and not self.gpu:
            sys.exit("--precision: tf32 needs a GPU")
        if self.precision == "fp64" and self.gpu:
            sys.exit("--precision: fp64 needs --device cpu, as in Wick")
        if self.gpu and not torch.cuda.is_available():
            sys.exit(f"--device cuda: PyTorch {torch.__version__} finds no GPU")
        self.dtype = torch.float64 if self.precision == "fp64" else torch.float32
        self.layout = torch.channels_last if "channels-last" in flags.tuned else torch.preserve_format
        self.fused: bool | None = "fused" in flags.tuned or None

        torch.backends.cudnn.allow_tf32 = self.precision == "tf32"
        torch.backends.cudnn.deterministic = flags.deterministic
        torch.backends.cudnn.benchmark = bool(flags.tuned) and not flags.deterministic
        # Each rank crops and drops out in its own way, and takes the weights of rank 0.
        torch.manual_seed(flags.seed + 1000 * ranks.rank())
        if flags.threads or ranks.size() > 1:
            torch.set_num_threads(flags.threads or max(1, torch.get_num_threads() // ranks.size()))
        if self.gpu:
            torch.cuda.set_device(ranks.rank())
        if "pages" in flags.tuned:
            keep_freed_pages()

    def announce(self, images: int) -> None:
        style = f"with {', '.join(self.flags.tuned)}" if self.flags.tuned else "as written"
        cpu = f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability().lower()}"
        hardware = torch.cuda.get_device_name() if self.gpu else cpu
        kernels = f"{self.device} ({hardware}, PyTorch {torch.__version__}), {style}"
        ranks.say(f"{kernels}, {self.precision}, {images} images in {self.flags.data}")

    def loader(
        self,
        images: Dataset | range,
        batch_size: int,
        *,
        drop_last: bool = False,
        gpu_workers: int = 0,
        collate_fn: Callable[[list[Any]], tuple[Tensor, Tensor]] | None = None,
    ) -> DataLoader:
        """For this rank's share of a training set. `gpu_workers` are the script's, which assumes idle cores."""
        flags = self.flags
        if batch_size < 1:
            sys.exit("--batch-size: it needs a sample for each rank")
        workers = gpu_workers if self.gpu else 0
        if "workers" in flags.tuned:
            workers = max(workers, min(torch.get_num_threads() // 2, 8), 1)
        if flags.workers is not None:
            workers = flags.workers
        sampler = DistributedSampler(images, ranks.size(), ranks.rank(), not flags.no_shuffle, flags.seed)
        return DataLoader(
            images,
            batch_size,
            sampler=sampler,
            drop_last=drop_last,
            num_workers=workers,
            collate_fn=collate_fn,
            pin_memory=self.gpu and bool(flags.tuned),
            # Linux's default, but a process that came from a fork server would use the server again.
            multiprocessing_context="fork" if workers else None,
        )

    def place_model(self, model: nn.Module) -> nn.Module:
        model.to(self.device, self.dtype, memory_format=self.layout)
        if self.flags.init:
            model.load_state_dict(load_weights(self.flags.init))
        if "compile" in self.flags.tuned:
            model.compile(mode="reduce-overhead" if self.gpu else None)
        return model

    def place_batch(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Integers in place of the images say which to take from a set that is on the device."""
        if images.is_floating_point():
            images = images.to(self.device, self.dtype, non_blocking=True, memory_format=self.layout)
        return images.to(self.device, non_blocking=True), labels.to(self.device, non_blocking=True)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")


def prepare_out(flags: argparse.Namespace, subfolders: Sequence[str] = ("",)) -> list[Path]:
    """Only rank 0 uses the disk."""
    out = flags.out
    if ranks.rank() > 0:
        return [Path() for _ in subfolders]
    if out is None:
        Path("runs").mkdir(exist_ok=True)
        out = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-pytorch-"), dir="runs"))
    folders = [out / name for name in subfolders]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        if not flags.overwrite and any((folder / name).exists() for name in ("metrics.jsonl", "model.safetensors")):
            sys.exit(f"--out: {folder} already holds a run; choose another folder, or give --overwrite")
    return folders


def synchronised_time() -> float:
    """The time, once a GPU that is in use has done all its work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class Moment:
    """When the device gets through the work that it has now. Making one does not wait."""

    def __init__(self, gpu: bool) -> None:
        self.event = torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True)) if gpu else None
        self.on_host = time.perf_counter()

    def seconds_since(self, start: "Moment") -> float:
        if self.event is None or start.event is None:
            return self.on_host - start.on_host
        self.event.synchronize()
        return start.event.elapsed_time(self.event) / 1000


def times_by_kernel(profiler: torch.profiler.profile, gpu: bool, steps: int) -> dict[str, list[float]]:
    """The calls and the microseconds in one step. On a CPU they are those of the ops, less the ops within them."""
    device = torch.autograd.DeviceType.CUDA if gpu else torch.autograd.DeviceType.CPU
    totals: dict[str, list[float]] = collections.defaultdict(lambda: [0, 0])
    for event in profiler.events():
        if event.device_type == device and not event.is_user_annotation:
            totals[event.name][0] += 1 / steps
            totals[event.name][1] += (event.self_device_time_total if gpu else event.self_cpu_time_total) / steps
    return totals


class Run:
    """One run's loop and files. The records wait in memory, so that writing them takes none of a step's time."""

    def __init__(self, setup: Setup, loader: DataLoader, folder: Path | None = None) -> None:
        flags = setup.flags
        self.setup, self.loader = setup, loader
        self.folder = folder or prepare_out(flags)[0]
        if len(loader) == 0:
            sys.exit("an epoch has no steps; is the batch larger than the data set?")
        self.steps: int = flags.epochs * len(loader)
        if flags.steps is not None:
            self.steps = min(self.steps, flags.steps)
        self.step = 0
        self._epoch_losses: list[float] = []
        # Each step whose loss has not been read yet, with its rate, its loss and its end.
        self._unread: list[tuple[int, float, Tensor, Moment]] = []
        self._profiler = torch.profiler.profile() if flags.profile else None
        if flags.profile and self.steps < 2:
            sys.exit("--profile: it needs at least 2 steps")
        self.records: list[dict[str, float | str | None]] = []
        synchronised_time()
        self.start = Moment(setup.gpu)
        # As in Wick, this line marks the moment from which the seconds count.
        ranks.say(f"the results go to {self.folder}")

    def epochs(self) -> Iterator[int]:
        """Counted from 0."""
        while self.step < self.steps:
            self._read_losses()
            self._epoch_losses = []
            yield self.step // len(self.loader)

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        self.loader.sampler.set_epoch(self.step // len(self.loader))
        for images, labels in self.loader:
            with self._counted(len(labels)) if self.setup.flags.count else contextlib.nullcontext():
                yield self.setup.place_batch(self._replayed(labels) if self.setup.flags.replay else images, labels)
            if self.step >= self.steps:
                return

    @property
    def epoch_losses(self) -> list[float]:
        self._read_losses()
        return self._epoch_losses

    def epoch_is_complete(self) -> bool:
        return len(self.epoch_losses) == len(self.loader)

    def record_step(self, loss: Tensor, optimizer: torch.optim.Optimizer) -> None:
        """The scripts wait for each step's loss. A tuned twin goes on, so that a GPU always has work."""
        self.step += 1
        total = ranks.total(loss.detach())
        self._unread.append((self.step, optimizer.param_groups[0]["lr"], total, Moment(self.setup.gpu)))
        if not self.setup.flags.tuned:
            self._read_losses()
        if self._profiler is not None and self.step == self.steps // 2:
            synchronised_time()
            self._profiler.start()
        if self._profiler is not None and self.step == self.steps:
            synchronised_time()
            self._profiler.stop()

    @torch.no_grad()
    def evaluate(
        self, model: nn.Module, images: Dataset, batch_size: int, criterion: Loss = nn.functional.cross_entropy
    ) -> None:
        """Rank 0 scores the whole set, with its own buffers."""
        self._read_losses()
        if ranks.rank() > 0:
            return
        was_training = model.training
        model.eval()
        loss, hits, samples = 0.0, 0, 0
        for batch in DataLoader(images, batch_size):
            x, labels = self.setup.place_batch(*batch)
            with self.setup.autocast():
                scores = model(x)
                loss += criterion(scores, labels).item() * len(labels)
            hits += int((scores.argmax(1) == labels).sum())
            samples += len(labels)
        model.train(was_training)
        loss, accuracy = loss / samples, hits / samples
        self._add({"step": self.step, "split": "test", "loss": loss, "accuracy": accuracy, "samples": samples}, loss)
        print(f"test  loss {loss:.4f}  accuracy {accuracy:.2%}  on {samples} samples")

    def finish(self, model: nn.Module) -> None:
        self._read_losses()
        self._write_metrics()
        if ranks.rank() == 0 and self._profiler is not None:
            times = times_by_kernel(self._profiler, self.setup.gpu, self.steps - self.steps // 2)
            (self.folder / "kernels.json").write_text(json.dumps(times))
        if ranks.rank() == 0:
            state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
            save_file(state, self.folder / "model.safetensors")

    @contextlib.contextmanager
    def _counted(self, samples: int) -> Iterator[None]:
        """PyTorch counts the products and the direct convolutions, padding included, of both passes."""
        mapping = {torch.ops.aten.convolution_backward: convolution_backward_flop}
        with FlopCounterMode(display=False, custom_mapping=mapping) as counter:
            yield
        work = {"images": len(self.loader.dataset), "flop_for_an_image": counter.get_total_flops() / samples}
        (self.folder / "work.json").write_text(json.dumps(work))

    def _replayed(self, own_labels: Tensor) -> Tensor:
        """The images that Wick had. Its labels show whether it took the samples that PyTorch's sampler does."""
        path = self.setup.flags.replay / f"step{self.step + 1}-rank{ranks.rank()}.safetensors"
        dumped = load_file(path)
        if not torch.equal(dumped["1"], own_labels):
            sys.exit(f"--replay: {path} has the labels {dumped['1'].tolist()}, and not {own_labels.tolist()}")
        return dumped["0"]

    def _read_losses(self) -> None:
        for step, lr, total, end in self._unread:
            mean, seconds = total.item() / ranks.size(), end.seconds_since(self.start)
            self._epoch_losses.append(mean)
            epoch = (step - 1) // len(self.loader) + 1
            self._add(
                {"step": step, "epoch": epoch, "split": "train", "loss": mean, "lr": lr, "seconds": seconds}, mean
            )
        self._unread.clear()

    def _add(self, record: dict[str, float | str | None], loss: float) -> None:
        self.records.append(record)
        if not math.isfinite(loss):
            record["loss"] = None
            self._write_metrics()
            sys.exit(f"the {record['split']} loss at step {record['step']} is {loss}; try a lower --lr")

    def _write_metrics(self) -> None:
        if ranks.rank() == 0:
            (self.folder / "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in self.records))
