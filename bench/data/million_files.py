"""Makes a folder of a million images and their labels.csv, to time the start of training. It needs Pillow."""

import os
import random
import sys
from pathlib import Path

from PIL import Image

FILES = 1_000_000
CLASSES = 1000

root = Path(sys.argv[1])
(root / "images").mkdir(parents=True)
rows = []
for number in range(FILES):
    path = f"{root}/images/photo_{number:07}.jpg"
    # The others are hard links, so that the set takes little room.
    if number < CLASSES:
        Image.effect_noise((64, 64), 40).convert("RGB").save(path)
    else:
        os.link(f"{root}/images/photo_{number % CLASSES:07}.jpg", path)
    rows.append(f"photo_{number:07}.jpg,class_{number % CLASSES}\n")
random.Random(0).shuffle(rows)
(root / "labels.csv").write_text("file,label\n" + "".join(rows))
