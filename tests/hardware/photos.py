"""Writes made-up JPEGs of about 94 kB, as in the recorded runs. It needs NumPy and Pillow. Usage: FOLDER COUNT"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

DISTINCT = 32


def photo(seed):
    """Smooth shapes with some grain, since pure noise or a flat colour would not decode as a photo does."""
    chance = np.random.default_rng(seed)
    shapes = Image.fromarray(chance.integers(256, size=(24, 32, 3), dtype=np.uint8)).resize((640, 480), Image.BICUBIC)
    grainy = np.asarray(shapes) + chance.normal(0, 7.3, (480, 640, 1))
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


if __name__ == "__main__":
    photos = [photo(seed) for seed in range(DISTINCT)]
    for number in range(int(sys.argv[2])):
        Path(sys.argv[1], f"{number}.jpg").write_bytes(photos[number % DISTINCT])
