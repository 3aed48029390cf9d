"""How fast each side trains."""

import hashlib
import statistics
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from comparison import speed_chart, speed_table, tuning
from comparison.figures import Figures
from comparison.runner import AS_WRITTEN, TUNED, WICK, ProgramError, Runner, measure_peaks, report
from comparison.speed_table import Outcome
from comparison.timing import Timing, Work, count_work, time_run


class Part:
    """One recipe in one precision."""

    def __init__(self, runner: Runner, precision: str, figures: Figures, trials: Figures) -> None:
        options = runner.options
        self.runner, self.precision, self.figures, self.trials = runner, precision, figures, trials
        self.batch_size: int = options.batch_size or runner.recipe.speed_batch_size
        # The script as written has no choice of precision, and is no measure for bfloat16.
        self.sides = (WICK, TUNED) if precision == "bf16" else (AS_WRITTEN, WICK, TUNED)
        settings = {key: getattr(options, key) for key in ("device", "threads", "avx2", "flags")}
        settings |= {"batch size": self.batch_size, "data": str(options.data and runner.data.resolve())}
        self.tried = trials.of(runner.name, settings)
        build = hashlib.sha256(runner.wick.read_bytes()).hexdigest()
        self.known = figures.of(runner.name, settings | {"build of Wick": build}) if options.repeats else {}
        self.tunings = tuning.USUAL
        self.trial: dict[str, float] = {}

    def work(self) -> Work:
        if "work" not in self.tried:
            self.tried["work"] = asdict(count_work(self.runner))
            self.trials.save()
        return Work(**self.tried["work"])

    def time(self, side: str, tunings: Sequence[str], earlier: Sequence[dict[str, Any]]) -> Timing:
        """The last of the `earlier` runs tells how many steps fill --seconds."""
        steps = self.runner.recipe.timed_steps
        if earlier:
            rate = Timing(**earlier[-1]["timing"]).images_per_second
            steps = max(2, round(self.runner.options.seconds * rate / self.batch_size))
        flags = [] if side == AS_WRITTEN else ["--precision", self.precision]
        flags += ["--tuned", *tunings] if side == TUNED else []
        timing = time_run(self.runner, side, self.work(), self.batch_size, steps, *flags)
        print(
            f"{timing.images_per_second:10,.1f} images/s  {self.runner.name}, {side}: {timing.first_line}", flush=True
        )
        return timing

    def trial_rate(self, tunings: list[str]) -> float:
        runs = [run for run in self.tried["runs"] if run["precision"] == self.precision]
        run = next((run for run in runs if run["tuned"] == tunings), None)
        if run is None:
            try:
                timing = self.time(TUNED, tunings, runs[:1])
            except ProgramError as error:
                if tunings == tuning.USUAL:
                    raise
                # Such as torch.compile without a compiler. The table says so.
                print(f"the trial goes on, though {error}", flush=True)
                self.trial[",".join(tunings)] = 0
                return 0
            run = {"precision": self.precision, "tuned": tunings, "timing": asdict(timing)}
            self.tried["runs"].append(run)
            self.trials.save()
        self.trial[",".join(tunings)] = rate = Timing(**run["timing"]).images_per_second
        return rate

    def choose_tunings(self) -> None:
        options = self.runner.options
        if given := tuning.named(options.tuned, self.runner.name, self.precision):
            self.tunings = given
        elif options.trial:
            self.tunings = tuning.best(options.trial, self.trial_rate)

    def runs(self, side: str) -> list[dict[str, Any]]:
        wanted = (self.precision, self.tunings, side)
        return [run for run in self.known["runs"] if (run["precision"], run["tuned"], run["side"]) == wanted]

    def whole_turns(self) -> list[dict[str, dict[str, Any]]]:
        """Each side's run. A turn that was interrupted does not count, as its runs must follow each other."""
        by_turn = {side: {run["turn"]: run for run in self.runs(side)} for side in self.sides}
        return [{side: by_turn[side][turn] for side in self.sides} for turn in by_turn[self.sides[-1]]]

    def take_turn(self) -> None:
        options = self.runner.options
        turn = 1 + max((run["turn"] for run in self.runs(self.sides[0])), default=0)
        has_peak = options.device == "cpu" and (options.build / "bin" / "wick-bench").exists()
        for side in self.sides:
            run = {"precision": self.precision, "tuned": self.tunings, "turn": turn, "side": side}
            if side == WICK and has_peak:
                run["peak_flops"] = measure_peaks(options)[self.precision]
            run["timing"] = asdict(self.time(side, self.tunings, self.runs(side)))
            self.known["runs"].append(run)
            self.figures.save()

    def outcome(self) -> Outcome:
        turns = self.whole_turns()
        return Outcome(
            recipe=self.runner.name,
            precision=self.precision,
            timings={side: [Timing(**turn[side]["timing"]) for turn in turns] for side in self.sides},
            flop_for_an_image=self.work().flop_for_an_image,
            peak_flops=max(turn[WICK].get("peak_flops", 0) for turn in turns),
            tunings=self.tunings,
            trial=self.trial,
        )


def check_floor(part: Part) -> bool:
    least = 1 if part.runner.options.device == "cuda" else part.runner.recipe.least_speedup
    speedup = statistics.median(part.outcome().ratios(AS_WRITTEN))
    return report(speedup >= least, f"{part.runner.name}: {speedup:.2f} times {AS_WRITTEN}, at least {least}")


def speed(runners: Sequence[Runner]) -> bool:
    """Training images a second, loading included and warm-up left out, with the sides taking turns."""
    options = runners[0].options
    out = options.out or runners[0].scratch
    out.mkdir(parents=True, exist_ok=True)
    figures, trials = Figures(out / "speed.json"), Figures(out / "trials.json")
    precisions = options.precision or ["tf32" if options.device == "cuda" else "fp32"]
    parts = [Part(runner, precision, figures, trials) for precision in precisions for runner in runners]
    for part in parts:
        part.choose_tunings()
    print("tuned:", *(f"--tuned {part.runner.name}:{part.precision}={','.join(part.tunings)}" for part in parts))
    if options.repeats == 0:
        return True
    for turn in range(1, options.repeats + 1):
        print(f"turn {turn}", flush=True)
        for part in parts:
            if len(part.whole_turns()) < turn:
                part.take_turn()

    outcomes = [part.outcome() for part in parts]
    table = speed_table.write(outcomes, with_targets=options.device == "cpu")
    (out / "speed.md").write_text(table)
    (out / "speed.svg").write_text(speed_chart.draw(outcomes))
    print(f"\n{table}")
    if options.out:
        print(f"speed.md, speed.svg and speed.json are in {out}")
    passed = [check_floor(part) for part in parts if AS_WRITTEN in part.sides]
    return all(passed)
