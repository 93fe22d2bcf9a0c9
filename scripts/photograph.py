"""Take the README's picture, of BLIP on two real photographs: `python -m scripts.photograph`.

scikit-learn ships them; they are by danielbuechele and vultilion on Flickr, under CC BY 2.0. The references are
model-labelled.
"""

import tempfile
from pathlib import Path

from tests.browser.lab import running_lab

PICTURE = Path(__file__).parents[1] / "docs/images/photograph.png"
CELL = """
from importlib.resources import files
import vqakit as vk

data = vk.load({
    "image": ["china.jpg", "flower.jpg"] * 2,
    "question": ["What is on the water?", "What kind of flower is this?", "Is it night?", "What color is the flower?"],
    "answer": ["boats", "dahlia", "no", "orange"],
}, images=files("sklearn.datasets") / "images")
run = vk.validate(vk.load_model("Salesforce/blip-vqa-base"), data, progress=False)
browser = vk.browse(run)
browser.layout("large")
print(run.rows[["question", "prediction", "score"]])
"""

with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab:
    notebook = lab.open(width=1280, height=870)
    print(notebook.python(CELL))
    output = notebook.run("browser")
    output.locator(".vk-card").nth(1).click()
    output.locator(".vk-reason").first.wait_for()
    notebook.page.mouse.move(0, 0)
    notebook.page.wait_for_timeout(500)
    output.locator(".vk-browser").screenshot(path=PICTURE)
