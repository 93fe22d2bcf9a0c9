"""Take the manual's pictures of the browser: `python -m scripts.screenshot`."""

import tempfile
from pathlib import Path

from PIL import Image

from tests.browser.lab import running_lab

FOLDER = Path(__file__).parents[1] / "docs/images"
CELL = """
import vqakit as vk
model = vk.load_model("sample")
run = vk.validate(model, vk.load_sample(), keep="descriptor", out="film", progress=False)
vk.browse(run, model=model, confidence=(0.5, 0.6))
"""

with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
    notebook = lab.open(width=1320, height=1100, scale=1.5)
    output, page = notebook.run(CELL), notebook.page

    def take(name):
        page.mouse.move(0, 0)
        output.locator(".vk-browser").screenshot(path=FOLDER / name)
        Image.open(FOLDER / name).convert("RGB").save(FOLDER / name, optimize=True)

    output.locator(".vk-card", has=page.locator(".vk-wrong")).nth(1).click()
    output.locator(".vk-frame img").wait_for()
    take("browser.png")
    output.get_by_role("button", name="Clear filters").click()
    output.get_by_role("tab", name="Map").click()
    output.locator(".vk-legend span").first.wait_for()
    take("map.png")
