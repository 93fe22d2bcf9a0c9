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
    notebook = lab.open(width=1366, height=768, scale=1.5)
    output, page = notebook.run(CELL), notebook.page

    def take(name):
        page.mouse.move(0, 0)
        output.locator(".vk-browser").screenshot(path=FOLDER / name)
        Image.open(FOLDER / name).convert("RGB").quantize(dither=Image.Dither.NONE).save(FOLDER / name, optimize=True)

    output.locator(".vk-card", has=page.locator(".vk-wrong")).nth(1).click()
    output.locator(".vk-frame img").wait_for()
    page.wait_for_timeout(500)
    take("browser.png")
    output.get_by_role("button", name="Clear filters").click()
    output.get_by_role("tab", name="Map").click()
    output.locator(".vk-legend span").first.wait_for()
    take("map.png")
    output = notebook.run("vk.browse(run, reviewer='example')")
    output.get_by_role("button", name="Review a sample").click()
    for judged, key in enumerate("111111311111", 1):
        output.locator(".vk-sheet img").wait_for()
        page.keyboard.press(key)
        output.get_by_text(f"{judged} of 100 judged").wait_for()
    page.wait_for_timeout(500)
    take("review.png")
