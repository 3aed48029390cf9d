"""Writes the Parquet files in parquet/, in the form that Hugging Face's `datasets` does. It needs pyarrow."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parent / "parquet"
FEATURES = {"image": {"_type": "Image"}, "label": {"names": ["dog", "cat", "unused"], "_type": "ClassLabel"}}


def pixel(number):
    return b"P5 1 1 255\n" + bytes([number])


def write_split(name, first, labels):
    images = [{"bytes": pixel(first + i), "path": f"{i}.pgm"} for i in range(len(labels))]
    table = pa.table(
        {"image": images, "label": labels}, metadata={"huggingface": json.dumps({"info": {"features": FEATURES}})}
    )
    pq.write_table(table, FOLDER / "hub/data" / f"{name}.parquet", row_group_size=2)


(FOLDER / "hub/data").mkdir(parents=True, exist_ok=True)
write_split("train-00000-of-00002", 1, [0, 1, 0])
write_split("train-00001-of-00002", 4, [1])
write_split("validation-00000-of-00001", 5, [1])
write_split("test-00000-of-00001", 6, [-1])
tags = {"photo": [pixel(1), pixel(2), None, pixel(4)], "tags": [["dog", "cat"], [], ["cat"], ["dog"]]}
pq.write_table(pa.table(tags), FOLDER / "tags.parquet", compression="zstd")
