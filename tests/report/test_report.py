import io
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import vqakit as vk
from tests.experiments.varied import blurred_runs
from tests.made import HOSTILE_ANSWER, HOSTILE_QUESTION, hostile_run, make_run, run_scoring


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report(sample_run, tmp_path_factory):
    return vk.write_report(sample_run, tmp_path_factory.mktemp("report") / "report.html", prior=sample_run)


def test_a_report_stands_alone_and_holds_every_analysis(sample_run, report):
    page = Page(report)
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert "script" not in page.tags
    assert f"{sample_run.accuracy:.2%} under the official protocol" in page.text
    assert "data:image/jpeg" in page.text
    assert "Not in this report" not in page.text
    with pytest.raises(vk.InputError, match="overwrite"):
        vk.write_report(sample_run, report)


def test_a_report_opens_with_a_few_findings_and_folds_the_rest(sample_run, report):
    html = report.read_text(encoding="utf-8")
    findings = re.findall("<summary>(.*?)</summary>", html.partition("<h2>Findings")[2].partition("<h2>More")[0])
    kinds, by_type = vk.analysis.error_kinds(sample_run), sample_run.summary("answer_type")["accuracy"]
    assert len(findings) == 5
    assert all(sentence.endswith(".") and html.count(sentence) == 1 for sentence in findings)
    assert f"{100 * kinds['lost'].iloc[0]:.1f} go to “{kinds.index[0]}”" in html
    assert f"worst on “{by_type.idxmin()}” ({by_type.min():.1%})" in html
    assert "<details open" not in html


def test_a_report_has_one_count_of_unread_replies_and_says_its_flags(tmp_path):
    replies = ["I cannot answer that.", "The picture shows a garden", "", "A", "A"]
    run = make_run(replies, [["A"]] * 5, options=[["cat", "dog"]] * 5).select(range(4))
    text, unread = Page(vk.write_report(run, tmp_path / "report.html")).text, run.findings().counts["unread"]
    assert unread != vk.analysis.error_kinds(run).at["unread", "questions"]
    assert set(re.findall(r"(\d+) repl(?:y|ies)", text)) == {str(unread)}
    assert (
        'data-name="questions"'
        not in (tmp_path / "report.html")
        .read_text(encoding="utf-8")
        .partition("each cause")[2]
        .partition("</table>")[0]
    )
    assert "subset 4 of 5 questions" in " ".join(text.split())


def test_the_report_of_a_sweep_shows_what_broke_with_both_images(sample, tmp_path):
    html = vk.write_report(blurred_runs(sample), tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in html for text in ("Under blur(4), frail loses", "by the strength of blur", "card paired"))
    assert all(f'id="{anchor}"' in html for anchor in re.findall('href="#(.*?)"', html))


def test_a_report_names_its_data_captions_its_tables_and_holds_peoples_work(tmp_path):
    run = run_scoring([1, 0, 0], answer_type=["a", "a", "b"])
    run.tags.add([1, 2], "<odd>")
    run.tags.set_note(1, "the reference is <b>wrong</b>")
    run.review.mark(run.review.sample(3), 1)
    page = Page(path := vk.write_report(run, tmp_path / "report.html"))
    for text in ("data set", "split", "protocolnormalised", "<odd>", "the reference is <b>wrong</b>", "combined"):
        assert text in page.text
    html = path.read_text(encoding="utf-8")
    assert html.count("<table") == html.count("<caption>") > 2


def test_a_report_on_several_runs_leads_from_each_cell_to_its_examples(tmp_path):
    for name, right in (("<u>old", [1, 0, 0]), ("new", [1, 1, 0])):
        run = run_scoring(right)
        run.name = name
        run.save(tmp_path / "runs" / name[-3:])
    page = Page(path := vk.write_report(tmp_path / "runs", tmp_path / "report.html"))
    assert all(
        text in page.text for text in ("66.7", "33.3", "data: <u>old", "new does best", "Only this model is right")
    )
    assert all(f'id="{link[1:]}"' in path.read_text(encoding="utf-8") for link in page.links if link.startswith("#"))
    assert "#cell1" in page.links


def test_on_a_phone_nothing_scrolls_sideways_and_the_dark_style_is_dark(report, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    several = vk.write_report([hostile_run(), run_scoring([1, 0])], tmp_path / "several.html")
    widest = "Math.max(...[...document.querySelectorAll('html, .scroll, .vk-results')].map(e => e.scrollWidth))"
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 390, "height": 800}, color_scheme="dark")
        for path in (several, report):
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollHeight") < 2100
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            page.locator("label").last.click()
            assert page.locator("tbody:has(:checked) .card").first.is_visible()
            assert (page.evaluate(widest), page.evaluate("scrollX")) == (390, 0)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(26, 26, 26)"
        # Plots are drawn at 190 dots an inch, so their 9-point labels are over 11 pixels high.
        assert (
            min(page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")) * 190 * 9 / 72
            > 11
        )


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


def test_a_metric_of_ones_own_is_not_resampled_for_each_group(tmp_path):
    calls = []
    mine = vk.Benchmark("mine", metrics={"mean": lambda rows: calls.append(1) or rows["score"].mean()}, headline="mean")
    data = vk.load([{"question": f"{at}?", "answer": "a", "kind": f"k{at % 10}"} for at in range(40)], benchmark=mine)
    runs = [vk.score({at: "ab"[at % step == 0] for at in range(40)}, data, name="m", step=step) for step in (2, 3)]
    vk.write_report(vk.compare(*runs), tmp_path / "change.html")
    vk.write_report(vk.checkpoints(runs), tmp_path / "steps.html")
    assert "The accuracy for each kind" in Page(tmp_path / "change.html").text
    assert len(calls) < 2000
