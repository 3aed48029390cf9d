"""What `survey`, `profile` and `cores` share: one short run of each side, and a page that is saved after each."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from PIL import Image

from comparison import tuning
from comparison.recipes import train_only
from comparison.runner import AS_WRITTEN, TUNED, WICK, ProgramError, Result, Runner
from comparison.timing import Timing, quiet_flags

COMPILED = "PyTorch compiled"
TUNINGS = {TUNED: [*tuning.USUAL, "workers"], COMPILED: [*tuning.USUAL, "workers", "compile"]}

# A side, a precision, and whatever else tells the runs apart.
Case = tuple[str, ...]
Figure = TypeVar("Figure")


def repeat_photos(folder: Path, count: int, target: Path) -> None:
    """Fills `target` with links to at least `count` of the photos in the class folders of `folder`."""
    photos = [path for path in sorted(folder.glob("*/*")) if path.suffix.lower() in Image.registered_extensions()]
    if not photos:
        raise ProgramError(f"{folder} has no folders of photos")
    for copy in range(math.ceil(count / len(photos))):
        for photo in photos:
            (target / photo.parent.name).mkdir(parents=True, exist_ok=True)
            (target / photo.parent.name / f"{copy}-{photo.name}").symlink_to(photo.resolve())


class ShortRuns(Generic[Figure]):
    def __init__(self, runner: Runner) -> None:
        options = runner.options
        self.runner = runner
        self.on_gpu: bool = options.device == "cuda"
        self.precisions: list[str] = options.precision or ["tf32" if self.on_gpu else "fp32"]
        self.batch_size: int = options.batch_size or runner.recipe.gpu_batch_size
        self.steps: int = options.steps or runner.recipe.gpu_steps
        self.figures: dict[Case, Figure] = {}
        self.errors: dict[Case, str] = {}
        if runner.variant.data == "pets":
            # A GPU would be through a small set before its loader had reached a steady pace.
            photos, runner.data = Path(str(train_only(runner.data)[1])), runner.new_folder()
            runner.folders.clear()
            repeat_photos(photos, self.steps * self.batch_size, runner.data)

    def run(self, case: Case, *flags: object) -> tuple[Result, Timing]:
        side, precision = case[:2]
        flags = (*quiet_flags(self.runner, self.batch_size), "--steps", self.steps, "--precision", precision, *flags)
        flags += ("--tuned", *TUNINGS[side]) if side in TUNINGS else ()
        result = self.runner.run(WICK if side == WICK else AS_WRITTEN, *flags)
        if result.column("train", "epoch") != [1] * self.steps:
            raise ProgramError(f"an epoch has fewer than {self.steps} steps; lower --steps or --batch-size")
        seconds = result.column("train", "seconds")
        return result, Timing(result.first_line, self.batch_size, seconds, self.steps // 2, None, None)

    def take(self, cases: Sequence[Case], measure: Callable[[Case], Figure], page: Callable[[], str]) -> bool:
        """Whether every case ran. One that fails is shown at the end of the page, and the rest go on."""
        out, text = self.runner.options.out, ""
        for case in cases:
            print(f"running {', '.join(case)}", flush=True)
            try:
                self.figures[case] = measure(case)
            except ProgramError as error:
                self.errors[case] = str(error)
            self.runner.remove_folders()
            text = page() + "".join(
                f"\n{', '.join(key)} failed:\n\n````\n{why}\n````\n" for key, why in self.errors.items()
            )
            if out:
                out.with_suffix(".partial").write_text(text)
                out.with_suffix(".partial").replace(out)
        print(f"\n{text}", end="")
        return not self.errors
