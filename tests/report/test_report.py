import io
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import vqakit as vk
from tests.made import HOSTILE_ANSWER, HOSTILE_QUESTION, hostile_run, run_scoring


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_stands_alone_and_holds_every_analysis(sample_run, tmp_path):
    page = Page(vk.write_report(sample_run, tmp_path / "report.html", prior=sample_run))
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert "script" not in page.tags
    assert f"{sample_run.accuracy:.2%} under official" in page.text
    assert "data:image/jpeg" in page.text
    assert "Not in this report" not in page.text
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.write_report(sample_run, tmp_path / "report.html")


def test_users_text_stays_text(tmp_path):
    run = hostile_run()
    page = Page(vk.write_report(vk.compare(run, run), tmp_path / "report.html"))
    assert not page.tags & {"script", "u", "i"}
    assert "x" not in page.links
    for text in (HOSTILE_QUESTION, HOSTILE_ANSWER, run.name, "<script>alert(2)</script>"):
        assert text in page.text


@pytest.mark.filterwarnings("ignore:This split has no references")
def test_a_report_says_what_the_run_lacks(tmp_path):
    assert "needs confidences" in Page(vk.write_report(run_scoring([1]), tmp_path / "one.html")).text
    unlabelled = vk.score({0: "because"}, vk.load(pd.DataFrame({"question": ["Why?"], "image_id": [1]})))
    assert "because" in Page(vk.write_report(unlabelled, tmp_path / "unlabelled.html")).text


def test_noisy_images_and_long_texts_stay_under_10_mb(tmp_path):
    random, size, images = np.random.default_rng(0), 900, []
    for _ in range(size):
        Image.fromarray(random.integers(0, 2, (160, 160, 3), dtype=np.uint8) * 255).save(buffer := io.BytesIO(), "BMP")
        images.append(buffer.getvalue())
    columns = {name: random.integers(30, size=size).astype(str) for name in ("answer_type", "question_type", "origin")}
    data = vk.load(pd.DataFrame({"image": images, "question": "<&> " * 2000, "answer": "a", **columns}))
    before, after = (vk.score({key: random.choice(["a", '"' * 5000]) for key in range(size)}, data) for _ in range(2))
    assert vk.write_report(vk.compare(before, after), tmp_path / "report.html").stat().st_size < 10_000_000
