"""Take the README's picture of the browser: `python -m scripts.screenshot`."""

import tempfile
from pathlib import Path

from PIL import Image

from tests.browser.lab import running_lab

PICTURE = Path(__file__).parents[1] / "docs/images/browser.png"
CELL = """
import vqakit as vk
model = vk.load_model("sample")
run = vk.validate(model, vk.load_sample(), progress=False)
browser = vk.browse(run, model=model, confidence=(0.5, 0.6))
browser
"""

with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
    notebook = lab.open(width=1320, height=1100, scale=1.5)
    output = notebook.run(CELL)
    output.locator(".vk-card", has=notebook.page.locator(".vk-wrong")).nth(1).click()
    output.locator(".vk-frame img").wait_for()
    notebook.page.mouse.move(0, 0)
    output.locator(".vk-browser").screenshot(path=PICTURE)
Image.open(PICTURE).convert("RGB").save(PICTURE, optimize=True)
