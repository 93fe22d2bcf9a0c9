import io
import subprocess
import sys
from pathlib import Path

import ipywidgets
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path as Outline
from PIL import Image

import vqakit as vk
from tests.made import make_data, make_run, run_scoring
from tests.widgets.page import act, lead, named, select
from tests.widgets.runs import choice_run, islands_run, rotated_run, thirds_run, three_runs, write_step
from vqakit.views.charts import describe_curves
from vqakit.views.detail import describe_attention
from vqakit.widgets.page import describe_batches


def mentions(rows, text):
    return (
        (rows["question"] + "\n" + rows["prediction"] + "\n" + rows["answers"].str.join("\n"))
        .str.lower()
        .str.contains(text, regex=False)
    )


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"text": "VIOLET"}, lambda rows: mentions(rows, "violet")),
        ({"text": "s?"}, lambda rows: mentions(rows, "s?")),
        ({"outcome": "wrong"}, lambda rows: rows["score"] == 0),
        ({"outcome": "partly right"}, lambda rows: rows["score"].between(0, 1, inclusive="neither")),
        (
            {"confidence": (0.5, 0.6), "outcome": "right"},
            lambda rows: rows["confidence"].between(0.5, 0.6) & (rows["score"] == 1),
        ),
        ({"question_type": "is the"}, lambda rows: rows["question_type"] == "is the"),
        (
            {"batch": [3, 4], "answer_type": "number"},
            lambda rows: rows["batch"].isin([3, 4]) & (rows["answer_type"] == "number"),
        ),
        ({"batch": np.float64(3), "score": 1}, lambda rows: (rows["batch"] == 3) & (rows["score"] == 1)),
        ({"where": [201, 100]}, lambda rows: rows["question_id"].isin([100, 201])),
        ({"where": lambda rows: rows["cost"] > 3}, lambda rows: rows["cost"] > 3),
    ],
)
def test_each_filter_equals_its_definition_and_replaces_the_last(sample_run, filters, expected):
    browser = vk.browse(sample_run, text="star")
    browser.filter(**filters)
    assert len(browser.rows)
    assert browser.rows[sample_run.rows.columns].equals(sample_run.rows[expected(sample_run.rows)])
    name, rows = ("Overall accuracy", sample_run.rows) if "outcome" in filters else ("Accuracy of these", browser.rows)
    assert lead(browser.widget()) == f"{name} {rows['score'].mean():.2%} (official protocol)"


def test_any_row_of_an_analysis_opens_its_questions(sample_run):
    for table in (
        vk.analysis.error_kinds(sample_run),
        vk.analysis.confusions(sample_run),
        vk.analysis.reliability(sample_run),
        sample_run.summary(),
        sample_run.summary("batch").head(2),
        sample_run.summary(["answer_type", "question_type"]).tail(2),
        vk.compare(sample_run, sample_run).summary("answer_type"),
    ):
        assert len(vk.browse(sample_run, where=table.iloc[0]).rows) == table["questions"].iloc[0]
        assert len(vk.browse(sample_run, where=table).rows) == table["questions"].sum()
    assert (
        len(vk.browse(sample_run, error_kind="off by one").rows)
        == vk.analysis.error_kinds(sample_run).at["off by one", "questions"]
    )


def test_mistaken_filters_are_refused_and_change_nothing(sample, sample_run):
    browser = vk.browse(sample_run, batch=0)
    for filters, message in [
        ({"outcome": "bad"}, "partly right"),
        ({"kind": 1}, "answer_type"),
        ({"confidence": 1}, "low, high"),
        ({"where": [1]}, "not found"),
    ]:
        with pytest.raises(vk.InputError, match=message):
            browser.filter(**filters)
    assert len(browser.rows) == 128
    with pytest.raises(vk.InputError, match="needs a Run"):
        vk.browse(sample, outcome="wrong")


def test_sorting_selecting_and_jumping(sample_run):
    browser = vk.browse(sample_run, outcome="wrong")
    widget = browser.widget()
    browser.sort("cost", descending=True)
    assert browser.rows["cost"].dropna().is_monotonic_decreasing
    first, second, third = (card["id"] for card in widget.page["cards"][:3])
    select(widget, third)
    act(widget, "extend", id=first)
    assert widget.selected["ids"] == [third, second, first]
    select(widget, third, first)
    assert browser.selection["question_id"].astype(str).tolist() == [third, first]
    right = sample_run.rows["question_id"][sample_run.rows["score"] == 1].iloc[-1]
    act(widget, "jump", id=f" {right} ")
    assert str(right) in [card["id"] for card in widget.page["cards"]]
    assert "cleared" in widget.page["message"]
    act(widget, "back")
    assert (list(widget.page["filters"]), widget.selected["ids"]) == (["outcome"], [third, first])
    assert "no question with the id nothing" in act(widget, "jump", id="nothing")["problem"]


def test_the_detail_pane_holds_the_pair_the_other_questions_and_the_attention(sample_run):
    row = sample_run.rows.dropna(subset="complement_id").iloc[0]
    browser = vk.browse(sample_run)
    browser.select(row["question_id"])
    detail = browser.widget().detail
    assert detail["pair"]["id"] == str(row["complement_id"])
    assert len(detail["others"]) == (sample_run.rows["image_id"] == row["image_id"]).sum() - 1
    assert dict(detail["votes"]) == pd.Series(row["answers"]).value_counts().to_dict()
    assert detail["top"][0] == (row["prediction"], pytest.approx(row["confidence"], abs=1e-4))
    attention = sample_run.outputs("attention", row["question_id"])
    np.testing.assert_allclose(detail["attention"]["maps"], attention / attention.max(), atol=1e-3)


def test_attention_of_any_shape():
    assert np.shape(describe_attention(np.ones(196))["maps"]) == (1, 14, 14)
    assert np.shape(describe_attention(np.zeros((2, 640, 640)))["maps"]) == (2, 64, 64)
    assert describe_attention(np.arange(36.0))["regions"][0] == ("region 35", 35)


def test_a_comparison_shows_both_answers_and_filters_by_change():
    browser = vk.browse(vk.compare(run_scoring([1, 0, 1]), run_scoring([0, 1, 1])), outcome="broken")
    (card,) = browser.widget().page["cards"]
    assert [(answer["text"], answer["outcome"]) for answer in card["answers"]] == [("yes", "right"), ("no", "wrong")]


def test_a_missing_or_damaged_image_gives_its_reason(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:20])
    data = vk.load(pd.DataFrame({"image": ["good.png", "cut.png", "gone.png"], "question": "?"}), images=tmp_path)
    (good,), (cut,), (gone,) = vk.browse(data).widget().pictures.values()
    assert (list(good), cut["code"], gone["code"]) == (["url"], "unreadable", "missing")
    assert "gone.png" in gone["problem"]


def test_paging_makes_no_widgets_and_closing_frees_them(sample_run):
    alive = ipywidgets.widgets.widget._instances
    before, browser = len(alive), vk.browse(sample_run)
    bundle = browser._repr_mimebundle_()
    assert bundle["text/plain"] == "<Browser showing 2,181 of 2,181 questions>"
    assert bundle["image/png"].startswith("iVBOR")
    widget = browser.widget()
    for _ in range(200):
        act(widget, "turn", by=1)
    assert (len(alive), widget.page["start"], len(widget.page["cards"])) == (before + 2, 2172, 9)
    browser.close()
    assert len(alive) == before


def test_very_many_batches_share_points():
    table = pd.DataFrame(
        {"batch": range(5000), "size": 1, "cost": np.nan, "cost_size": 0, "error": np.arange(5000) % 3 / 2}
    )
    points = describe_batches(table)
    assert (points["first"][:2], points["last"][-1], list(points["series"])) == ([0, 3], 4999, ["error"])
    assert points["series"]["error"]["values"][0] == 0.5


@pytest.mark.parametrize(
    ("outcome", "ids"),
    [("all right", [0]), ("all wrong", [1, 5]), ("only b right", [3]), ("disagree", [2, 3, 4, 5]), ("right", [0, 2])],
)
def test_filters_among_several_runs(outcome, ids):
    assert vk.browse(three_runs(), outcome=outcome).rows["question_id"].tolist() == ids


def test_several_runs_are_joined_by_id_and_must_be_of_the_same_questions():
    a, b, _ = three_runs()
    browser = vk.browse({"first": a, "second": b.select([5, 3, 2])}, outcome="right")
    widget = browser.widget()
    assert widget.page["count"] == "1 of 3 questions in common"
    assert widget.page["figures"] == [
        {"value": value, "caveats": run.caveats} for value, run in (("33.33%", a), ("33.33%", b.select([5, 3, 2])))
    ]
    browser.choose("second")
    assert browser.rows[["question_id", "prediction_first", "score_second"]].values.tolist() == [[3, "no", 1]]
    assert "whole run" in act(vk.browse([a, b.select([2])]).widget(), "sample", size=1)["problem"]
    with pytest.raises(vk.InputError, match="different questions"):
        vk.browse([a, thirds_run()])
    with pytest.raises(vk.InputError, match="needs a Run"):
        vk.browse([a, "b"])


def test_cards_tell_apart_runs_whose_names_begin_alike():
    runs = dict(zip(["llava-v1.5-7b", "llava-v1.5-13b"], three_runs(), strict=False))
    assert [answer["label"] for answer in vk.browse(runs).widget().page["cards"][0]["answers"]] == ["…7b", "…13b"]


def test_the_users_own_order_does_not_move_a_mask_or_a_verdict():
    run = thirds_run()
    run.rows = run.rows.sort_values("question", ascending=False)
    for mask in (run.rows["score"] == 0, (run.rows["score"] == 0).to_numpy()):
        assert vk.browse(run, where=mask).rows["question_id"].tolist() == list(range(0, 40, 3))


def test_options_context_replies_and_images(tmp_path):
    widget = vk.browse(choice_run(tmp_path)).widget()
    first, second, third = widget.page["cards"]
    assert [(option["right"], option["chosen"]) for option in second["options"]] == [(0, []), (0, ["model"]), (1, [])]
    assert [card["images"] for card in (first, second, third)] == [2, 1, 0]
    assert (third["answers"][0]["status"], widget.pictures["2"]) == ("unread", [{}])
    select(widget, "0")
    before, read, after = widget.detail["answers"][0]["reply"]
    assert ("A" in read, before + read + after) == (True, "Navy is dark, so the answer is (A). I hope that helps.")
    assert (widget.detail["context"], len(widget.detail["pictures"])) == ("Look at both pictures.", 2)
    assert act(widget, "image", id="0", index=1, run=0)["buffers"] == [(tmp_path / "small.jpg").read_bytes()]


def test_asking_again_keeps_the_options_the_context_and_all_images(tmp_path):
    def model(batch):
        return [f"{[image.width for image in batch.image_lists[0]]} {batch.prompts[0]}"]

    widget = vk.browse(choice_run(tmp_path), model=model).widget()
    both = act(widget, "ask", id="0", question="Which is larger?")["text"]
    assert all(part in both for part in ("[2400, 300]", "both pictures", "Which is larger?", "the second"))
    assert act(widget, "ask", id="2", question="And three?")["text"].startswith("[] And three?")
    uploaded = act(widget, "ask", id="0", question="?", upload=(tmp_path / "small.jpg").read_bytes())["text"]
    assert (uploaded[:5], "the second" in uploaded) == ("[300]", True)


def test_a_whole_image_that_browsers_cannot_show_is_converted_without_loss(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(700, 900, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "scan.tiff")
    widget = vk.browse(vk.load(pd.DataFrame({"image": ["scan.tiff"], "question": "?"}), images=tmp_path)).widget()
    reply = act(widget, "image", id=widget.page["cards"][0]["id"], index=0, run=0)
    assert reply["type"] == "image/png"
    assert (np.asarray(Image.open(io.BytesIO(reply["buffers"][0]))) == pixels).all()


def test_own_grades_and_a_judges_reasons_are_shown():
    run = make_run(["a cat", "a dog", "b"], [["cat"], ["fox"], ["c"]])

    def by_length(rows):
        return rows["prediction"].str.len() / 10

    widget = vk.browse(run.rescore(by_length)).widget()
    assert (lead(widget), widget.page["cards"][0]["answers"][0]["score"]) == (
        "Accuracy 36.67% (by_length protocol)",
        0.5,
    )
    select(widget, "0")
    assert "by_length" in widget.detail["reasons"][0][0]

    def grader(prompts):
        return ["Hm." if "fox" in prompt else "Nearly the same animal.\nScore: 0.5" for prompt in prompts]

    widget = vk.browse(vk.judge(run.rescore("exact"), grader)).widget()
    shown = [(card["answers"][0]["score"], card["answers"][0]["status"]) for card in widget.page["cards"]]
    assert shown == [(0.5, None), (None, "unread"), (0.5, None)]
    assert (widget.page["lead"]["value"], "judged" in widget.page["lead"]["caveats"]) == ("50.00%", True)
    select(widget, "0")
    assert "Nearly the same animal" in widget.detail["reasons"][0][0]


def test_the_header_of_a_circular_benchmark_counts_each_question_once(reference):
    run = vk.score(reference / "benchmarks/mmbench/llava-v1.5-13b.xlsx")
    run.rows["third"] = (run.rows["group_id"].astype(int) % 3).astype("str")
    browser = vk.browse(run)
    widget = browser.widget()
    assert (widget.page["lead"]["value"], widget.page["count"]) == (f"{796 / 1176:.2%}", "1,176 questions")
    bars, summary = widget.page["bars"], run.summary(widget.page["bars"]["column"])
    np.testing.assert_allclose(bars["accuracy"], summary.loc[bars["labels"], "accuracy"], atol=1e-4)
    browser.filter(outcome="right")
    assert (widget.page["lead"]["value"], len(browser.rows)) == (f"{796 / 1176:.2%}", 796)


def test_rotations_make_one_card_and_are_filtered_as_one_question():
    right, slips = ["red"] * 3, ["red", "blue", "red"]
    first = rotated_run(right, slips, right, name="first")
    second = rotated_run(slips, ["blue", "red", "red"], right, name="second")
    for outcome, ids in (("only first right", [1]), ("only second right", []), ("all wrong", [2]), ("all right", [3])):
        assert (vk.browse([first, second], outcome=outcome).rows["question_id"] % 10).tolist() == ids
    browser = vk.browse(vk.compare(first, second), outcome="broken")
    widget = browser.widget()
    (card,) = widget.page["cards"]
    assert (card["id"], widget.page["count"]) == ("1000001", "1 of 3 questions"), "the rotation that went wrong"
    assert [answer["whole"]["right"] for answer in card["answers"]] == [3, 2]
    browser.select(1)
    assert (widget.page["selected"], len(widget.detail["parts"])) == (["1000001"], 3)


def test_the_header_leads_with_the_benchmarks_own_metric(reference):
    run = vk.score(reference / "benchmarks/mme/LaVIN")
    assert vk.browse(run).widget().page["lead"]["value"] == f"{run.metrics().at[run.headline, 'value']:.2f}"


def test_a_long_text_column_is_no_filter_and_a_reply_is_searched_whole(reference):
    run = vk.score(reference / "benchmarks/mmmu_pro/gpt-4o_standard(10 options)_cot.jsonl.gz")
    browser = vk.browse(run, text="eigenvalue")
    assert "explanation" not in browser.widget().setup["groupings"]
    found = run.rows["raw_prediction"].str.contains("eigenvalue", case=False)
    assert set(run.rows["question_id"][found]) <= set(browser.rows["question_id"])
    assert found.any()


def test_error_kinds_are_those_that_occur_and_the_rows_carry_the_review(sample_run):
    run = sample_run.select(sample_run.rows["question_id"][:300].tolist())
    widget, table = vk.browse(run).widget(), vk.analysis.error_kinds(run)
    assert dict(widget.page["kinds"]) == table["questions"][table["questions"] > 0].to_dict()
    act(widget, "bars", column="error_kind")
    assert widget.page["bars"]["accuracy"] is None
    run = thirds_run(4)
    run.tags.add(3, "odd")
    run.tags.set_note(0, "look")
    rows = vk.browse(run, outcome="wrong").rows
    assert rows[["tags", "note"]].to_numpy().tolist() == [[[], "look"], [["odd"], ""]]
    assert rows["error_kind"].notna().all()


def test_a_lasso_keeps_what_lies_inside_its_outline():
    run = islands_run(300)
    points, browser = vk.analysis.descriptor_map(run)[["x", "y"]].to_numpy(), vk.browse(run)
    widget = browser.widget()
    while "stage" in (reply := act(widget, "map", colour="outcome", with_points=True)):
        pass
    np.testing.assert_allclose(np.frombuffer(reply["buffers"][2], "<u2").reshape(-1, 2) / 65535, points, atol=1e-4)
    outline = (points[0] + [[0, 0], [2, -0.3], [-0.2, 0.4], [-2, -2], [0.1, -2]] + 0.003).tolist()
    act(widget, "set", key="lasso", value=outline)
    inside = np.flatnonzero(Outline(outline).contains_points(points))
    assert 20 < len(inside) < 280
    assert len(np.setxor1d(browser.rows.index, inside)) <= 2


def test_data_without_references_and_an_empty_run_can_be_browsed():
    assert vk.browse(make_data([None, None])).widget().page["count"] == "2 questions"
    assert vk.browse(thirds_run().select([])).widget().page["count"] == "0 questions"


def test_browsing_monitoring_and_asking_a_plain_function_never_import_torch(tmp_path):
    script = """
import sys, vqakit as vk
assert "pandas" not in sys.modules
from tests.widgets.page import act, lead
from tests.widgets.runs import choice_run

def model(batch):
    return [str(images[0].width) if images else "none" for images in batch.image_lists]

job = vk.monitor(model, choice_run(sys.argv[1]).data)
run = job.result()
job._repr_mimebundle_()
assert act(vk.browse(run, model=model).widget(), "ask", id="1", question="How wide?")["text"] == "300"
vk.write_report(run, sys.argv[1] + "/report.html")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2], check=True)


def test_checkpoints_and_tables_can_be_browsed(tmp_path):
    for step, right in ((100, [0, 1]), (200, [0, 2])):
        write_step(tmp_path, step, right)
    browser = vk.browse(vk.checkpoints(tmp_path), course="forgotten")
    assert browser.rows[["question_id", "times_forgotten"]].to_numpy().tolist() == [[1, 1]]
    act(browser.widget(), "open", first=100, last=200, name="tuned")
    assert browser.rows["change"].tolist() == ["broken", "fixed"]
    write_step(tmp_path, 300, [1])
    act(widget := browser.widget(), "follow")
    browser.select(1)
    assert (widget.detail["course"]["name"], len(widget.detail["course"]["spans"])) == ("unstable", 3)
    assert vk.browse(vk.results(three_runs()), outcome="only c right").rows["question_id"].tolist() == [4]


def test_a_step_that_was_opened_during_training_gets_the_later_courses(tmp_path):
    write_step(tmp_path, 1, [0, 1, 2])
    browser = vk.browse(vk.checkpoints(tmp_path), course="always")
    widget = browser.widget()
    write_step(tmp_path, 2, [0])
    act(widget, "follow")
    assert (browser.rows["question_id"].tolist(), widget.page["size"]) == ([0], 1)


def test_a_clear_decline_is_marked_on_its_curve():
    data = make_data([["yes"]] * 80, kind=["kept", "lost"] * 40)
    replies = [dict.fromkeys(range(80), "yes"), dict(enumerate(["yes", "no"] * 40))]
    steps = vk.checkpoints([vk.score(own, data, name="tuned", step=step) for step, own in enumerate(replies, 1)])
    lines = describe_curves(steps, None, "kind")["lines"]
    assert {line["group"]: line["peak"] for line in lines} == {"kept": None, "lost": 1}
    assert describe_curves(steps, None, None)["lines"][0]["peak"] == 1


def test_a_change_is_counted_by_kind_and_shown_with_the_figures_of_its_group():
    data = make_data([["yes"]] * 6, kind=["a"] * 4 + ["b"] * 2)
    before, after = (dict(enumerate(texts.split())) for texts in ("yes no no no yes yes", "no yes maybe no yes yes"))
    widget = vk.browse(vk.compare(vk.score(before, data), vk.score(after, data)), outcome="broken", kind="a").widget()
    assert widget.page["changes"] == {"fixed": 1, "broken": 1, "changed": 1, "same": 2}
    assert [figure["value"] for figure in widget.page["figures"]] == ["25.00%", "25.00%"]


def test_a_dataset_is_reviewed_stored_and_corrected_without_a_model(tmp_path):
    data = make_data([["yes"]] * 4)
    widget = vk.browse(data, out=tmp_path / "review").widget()
    act(widget, "judge", verdict="bad question", **named(widget, "0"))
    act(widget, "correct", answers=["no"], **named(widget, "1"))
    act(widget, "tag", tag="dark", **named(widget, "2"))
    later = vk.browse(data, out=tmp_path / "review", tag="dark")
    assert later.rows["question_id"].tolist() == [2]
    assert later.reviewed().rows["answers"].tolist() == [["no"], ["yes"], ["yes"]]
    run = vk.score(dict.fromkeys(range(4), "no"), data, out=tmp_path / "run")
    run.review.adopt(later)
    assert run.reviewed().rows["score"].tolist() == [1, 0, 0]
    with pytest.raises(vk.InputError, match="folder of its own"):
        vk.browse(data, out=tmp_path / "run")


def test_under_no_image_a_card_shows_what_the_model_got(tmp_path):
    data = choice_run(tmp_path).data.select([1]).vary(vk.conditions.no_image())
    chat = vk.validate(vk.chat_model(lambda request: request.messages[-1]["role"]), data)
    grey = vk.validate(lambda batch: [str(image.getpixel((0, 0))) for image in batch.images], data)
    (withheld,), (shown,) = (vk.browse(run).widget().pictures["1"] for run in (chat, grey))
    assert (withheld["code"], "url" in shown) == ("withheld", True)


def test_a_damaged_video_is_not_called_a_missing_image(tmp_path):
    (tmp_path / "cut.mp4").write_bytes(b"no video")
    data = vk.load(pd.DataFrame({"question": "?", "video": ["cut.mp4", "gone.mp4"]}), videos=tmp_path)
    assert [own[0]["code"] for own in vk.browse(data).widget().pictures.values()] == ["damaged video", "no video"]


def test_runs_under_conditions_show_what_each_was_given(tmp_path):
    data = choice_run(tmp_path).data.select([0, 1])

    def model(batch):
        return ["A" for _ in zip(batch.prompts, batch.image_lists, strict=True)]

    def sides(condition):
        browser = vk.browse([vk.validate(model, each) for each in (data, data.vary(condition))])
        browser.select(1)
        return browser.widget().detail

    model.writes_replies = True
    detail = sides(vk.conditions.greyscale())
    assert ([picture["run"] for picture in detail["pictures"]], detail["sides"][0]["own_picture"]) == ([0, 1], True)
    plain, asked = sides(vk.conditions.prompt("Think. {question}"))["sides"]
    assert (plain["prompt"][:4], asked["prompt"][:6], asked["own_picture"]) == ("What", "Think.", False)
    detail = sides(vk.conditions.shuffled_options(seed=1))
    first = detail["sides"][1]["options"][0]
    assert (first["text"] != "red", first["chosen"]) == (True, [detail["answers"][1]["label"]])
    assert [option["text"] for option in detail["options"] if option["chosen"]].count(first["text"]) == 1
