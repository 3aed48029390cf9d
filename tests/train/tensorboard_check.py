"""Loads Wick's event files with TensorBoard's own reader, and compares them with metrics.jsonl.

The arguments are the built toy and summary_probe.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

# The tag that is written, the tag that is read, the value and the step.
OWN: list[tuple[str | bytes, str, float, int]] = [
    ("own/plain", "own/plain", 0.1, 0),
    ("own/plain", "own/plain", 0.0, 300),
    ("größe <&> 猫", "größe <&> 猫", -1e-30, 2**63 - 1),
    ("long" * 100, "long" * 100, math.inf, -1),
    (b"latin \xe9", "latin \ufffd", math.nan, 1),
]


def as_scalars(rows):
    """As text, in which NaN equals itself."""
    scalars = defaultdict(list)
    for tag, value, step in rows:
        scalars[tag].append((step, repr(np.float32(value))))
    return scalars


def check(case, folder, steps, started):
    # Nothing is sampled or purged, so a step that is there twice shows twice.
    reader = EventAccumulator(str(folder), size_guidance={"scalars": 0}, purge_orphaned_data=False).Reload()
    events = {tag: reader.Scalars(tag) for tag in reader.Tags()["scalars"]}
    loaded = as_scalars((tag, event.value, event.step) for tag in events for event in events[tag])

    records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    rows = [
        (f"{record['split']}/{key}", record[key], record["step"])
        for record in records
        for key in ("loss", "lr", "accuracy", "balanced_accuracy")
        if key in record
    ]
    expected = as_scalars(rows + [row[1:] for row in OWN])
    assert loaded == expected, f"{case}: TensorBoard has {dict(loaded)}, but should have {dict(expected)}"
    assert [event.step for event in events["train/loss"]] == list(range(1, steps + 1)), case
    assert reader.file_version == 2, case
    for tag in events:
        times = [started, *(event.wall_time for event in events[tag]), time.time()]
        assert times == sorted(times), f"{case}: the times of {tag} are {times}"
    print(f"{case}: {sum(map(len, events.values()))} scalars agree")


def main(toy, probe, folder):
    def train(*flags):
        command = [toy, "--device", "cpu", "--threads", "1", "--out", folder, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120)

    started = time.time()
    own = [word for tag, _, value, step in OWN for word in (tag, str(value), str(step))]
    subprocess.run([probe, folder, *own], check=True, timeout=120)

    train("--steps", "8")
    check("fresh", folder, 8, started)
    checkpoint = (folder / "checkpoint.safetensors").read_bytes()
    train("--resume", "--steps", "15")
    check("resumed", folder, 15, started)

    # As a kill leaves it: the logs are ahead of the checkpoint, and end within a record.
    (folder / "checkpoint.safetensors").write_bytes(checkpoint)
    (events,) = folder.glob("*tfevents*.run")
    events.write_bytes(events.read_bytes()[:-7])
    train("--resume", "--lr", "0.02")
    check("resumed after a kill", folder, 18, started)

    train("--overwrite", "--steps", "3")
    check("overwritten", folder, 3, started)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch) / "run")
