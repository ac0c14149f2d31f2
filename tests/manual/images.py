"""Redraws docs/images from the examples of docs/plots.md: `python tests/manual/images.py`."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from pages import ROOT, blocks
from PIL import Image

import bayeslang

WIDTH, COLOURS = 900, 128  # enough for a page of the manual, and small in the repository

if __name__ == "__main__":
    with TemporaryDirectory() as name:
        shutil.copytree(ROOT / "examples" / "data", (folder := Path(name)) / "data")
        for block in blocks(ROOT / "docs" / "plots.md"):
            if ".png" in block.text:
                (script := folder / "example.bayes").write_text(block.text, "utf-8")
                bayeslang.run(script)
        for file in folder.glob("*.png"):
            image = Image.open(file).convert("RGB")
            image.thumbnail((WIDTH, image.height), Image.Resampling.LANCZOS)
            few = image.quantize(COLOURS, Image.Quantize.FASTOCTREE)
            few.save(ROOT / "docs" / "images" / file.name, optimize=True)
