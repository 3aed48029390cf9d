"""The recipes that can be compared. The program NAME is wick-NAME, and its twin is bench/pytorch/NAME.py."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

Words = tuple[object, ...]


@dataclass(frozen=True)
class Variant:
    # A key of generated.SETS.
    data: str
    flags: Words = ()
    # For parity, the twin must then draw the masks that Wick does.
    has_dropout: bool = False


def whole_folder(folder: Path) -> Words:
    return "--data", folder


def train_only(folder: Path) -> Words:
    return whole_folder(folder / "train" if (folder / "train").is_dir() else folder)


def train_and_val(folder: Path) -> Words:
    if not (folder / "train").is_dir():
        return whole_folder(folder)
    return "--data", folder / "train", *(("--val", folder / "val") if (folder / "val").is_dir() else ())


@dataclass(frozen=True, kw_only=True)
class Recipe:
    # By default, the recipe's own name.
    program: str | None = None
    # Parity covers them all. The other checks take the first, which keeps the script's quirks.
    variants: tuple[Variant, ...]
    data_flags: Callable[[Path], Words] = whole_folder
    # Keep parity and speed from downloading.
    offline_flags: Words = ()
    # `accuracy` takes these where the script's own settings make seeds differ by more than a fault would.
    steady_flags: Words = ()

    parity_batch_size: int
    # Make the float64 steps, which are slow, smaller. Batch norm then has so few values that a deep model needs a low
    # rate, or else rounding grows until it flips a ReLU: even PyTorch's two layouts then part.
    float64_flags: Words = ()
    # For the first float32 update, relative, in norm.
    update_tolerance: float
    # A file of the run that `torch.load` must open into the twin's model.
    torch_file: str | None = None
    # Tensors that each side computes from the data before its first step.
    computed_keys: tuple[str, ...] = ()

    speed_batch_size: int
    # The first step plans and allocates, and the second finds the optimiser's state in its way.
    warm_up_steps: int = 2
    # For a side's first run, which shows how many it takes to fill --seconds.
    timed_steps: int = 2
    # Over the twin as written, on a CPU. On a GPU Wick must only not be slower.
    least_speedup: float = 1

    # For `survey` and `profile`: the script's own batch, and steps that stay within the first epoch. Only the second
    # half counts, and by then the batches that loader workers made during the slow first step are used up.
    gpu_batch_size: int
    gpu_steps: int


RECIPES = {
    "mnist": Recipe(
        variants=(
            Variant("mnist", ("--model", "sequential", "--keep-quirks")),
            Variant("mnist", ("--model", "module"), has_dropout=True),
        ),
        parity_batch_size=8,
        update_tolerance=0.03,
        speed_batch_size=128,
        warm_up_steps=10,
        timed_steps=80,
        least_speedup=2,
        gpu_batch_size=128,
        gpu_steps=464,
    ),
    "cifar": Recipe(
        variants=(Variant("cifar10", ("--keep-quirks",)), Variant("cifar10")),
        steady_flags=("--lr", 0.01),
        # The last maps are 1 x 1, and batch norm over fewer than 8 values on a rank magnifies rounding.
        parity_batch_size=16,
        update_tolerance=0.03,
        speed_batch_size=512,
        timed_steps=3,
        gpu_batch_size=512,
        gpu_steps=96,
    ),
    "finetune": Recipe(
        variants=(Variant("cifar10", ("--keep-quirks",)), Variant("pets", ("--accumulate", 2))),
        offline_flags=("--pretrained", "none"),
        parity_batch_size=8,
        float64_flags=("--image-size", 64, "--lr", 1e-5),
        # Adam's first step is the gradient's sign, in which PyTorch's two layouts are 20% apart.
        update_tolerance=0.4,
        speed_batch_size=16,
        gpu_batch_size=256,
        gpu_steps=48,
    ),
    "pbt": Recipe(
        variants=(Variant("cifar10", ("--trials", 1)),),
        parity_batch_size=2,
        update_tolerance=0.03,
        speed_batch_size=64,
        timed_steps=3,
        gpu_batch_size=64,
        gpu_steps=320,
    ),
    "pets": Recipe(
        variants=(Variant("pets", ("--keep-quirks",)), Variant("pets")),
        data_flags=train_and_val,
        parity_batch_size=2,
        float64_flags=("--image-size", 128, "--batch-size", 1, "--lr", 1e-5),
        update_tolerance=0.08,
        torch_file="final.pt",
        speed_batch_size=8,
        gpu_batch_size=32,
        gpu_steps=128,
    ),
    "speedrun": Recipe(
        variants=(Variant("cifar10"),),
        parity_batch_size=4,
        update_tolerance=0.03,
        computed_keys=("whiten.weight",),
        speed_batch_size=2000,
        gpu_batch_size=2000,
        gpu_steps=24,
    ),
    "vgg": Recipe(
        variants=(Variant("pets"),),
        data_flags=train_only,
        parity_batch_size=2,
        float64_flags=("--lr", 1e-5),
        update_tolerance=0.03,
        speed_batch_size=24,
        timed_steps=3,
        gpu_batch_size=24,
        gpu_steps=128,
    ),
    "resnet50": Recipe(
        program="model",
        variants=(Variant("pets"),),
        data_flags=train_only,
        parity_batch_size=8,
        float64_flags=("--image-size", 64, "--lr", 1e-5),
        update_tolerance=0.08,
        speed_batch_size=16,
        gpu_batch_size=256,
        gpu_steps=32,
    ),
}
# What a check covers unless it is given names, and what the geometric means are over. Parity adds the speedrun.
THE_FIVE = ["mnist", "cifar", "finetune", "pbt", "pets"]
# What the name "models" stands for.
MODELS = [
    "vgg16",
    "densenet121",
    "mobilenet_v3_large",
    "efficientnet_b0",
    "regnet_y_800mf",
    "convnext_tiny",
    "vit_b_16",
    "swin_t",
]
RECIPES |= {
    name: replace(
        RECIPES["resnet50"], variants=(Variant("pets", ("--model", name, "--optimizer", "adamw", "--lr", 1e-5)),)
    )
    for name in MODELS
}


def program_of(name: str) -> str:
    return RECIPES[name].program or name


def title_of(name: str) -> str:
    """Several models share one program, so they go by their own names."""
    return name if RECIPES[name].program else f"wick-{name}"
