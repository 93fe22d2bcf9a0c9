"""A condition reaches the model, or is refused."""

import io
import pickle
from base64 import b64decode
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter, ImageOps

import vqakit as vk
from tests.engine.models import Reader
from tests.made import make_data
from tests.served.server import Server
from vqakit.conditions import written_as

C = vk.conditions


@pytest.fixture
def pictured(tmp_path):
    random = np.random.default_rng(0)
    for number in range(4):
        Image.fromarray(random.integers(256, size=(20, 30, 3), dtype=np.uint8)).save(tmp_path / f"{number}.png")
    table = pd.DataFrame({"question": [f"What is {n}?" for n in range(8)], "image_id": np.arange(8) % 4, "answer": "a"})
    table.to_csv(tmp_path / "data.csv", index=False)
    return vk.load(tmp_path / "data.csv", images=tmp_path)


def pixel_sums(batch):
    return [str(np.asarray(image).sum()) for image in batch.images]


def as_jpeg(image):
    image.save(buffer := io.BytesIO(), "JPEG", quality=10)
    return Image.open(buffer)


@pytest.mark.parametrize(
    ("condition", "name", "oracle"),
    [
        (C.blur(2), "blur(2)", lambda image: image.filter(ImageFilter.GaussianBlur(2))),
        (C.jpeg(10), "jpeg(10)", as_jpeg),
        (C.resize(15), "resize(15)", lambda image: image.resize((15, 10))),
        (C.greyscale(), "greyscale", lambda image: image.convert("L").convert("RGB")),
        (C.no_image(), "no_image", lambda _: Image.new("RGB", (224, 224), (128,) * 3)),
    ],
)
def test_the_model_and_a_stored_run_see_the_varied_image(pictured, tmp_path, condition, name, oracle):
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    varied = pickle.loads(pickle.dumps(pictured.vary(condition)))
    run = vk.validate(pixel_sums, varied, out=tmp_path / "run")
    expected = [np.asarray(oracle(pictured.image(number % 4))) for number in range(8)]
    assert run.rows["prediction"].tolist() == [str(pixels.sum()) for pixels in expected]
    assert run.rows["question_id"].equals(pictured.rows["question_id"])
    opened = vk.open_run(tmp_path / "run")
    assert (opened.condition, opened.flags, written_as(name)[0].name) == (name, ["varied"], name)
    for each in (opened, vk.open_run(tmp_path / "run", data=pictured)):
        assert (np.asarray(each.data.image(1)) == expected[1]).all()
    assert {path: path.read_bytes() for path in files} == files
    with pytest.raises(vk.InputError, match="the condition"):
        vk.validate(pixel_sums, pictured.vary(C.blur(3)), out=tmp_path / "run", resume=True)


def test_noise_depends_on_its_seed_and_the_image_alone(pictured):
    def sums(data, seed=0, **options):
        return vk.validate(pixel_sums, data.vary(C.noise(0.05, seed)), **options).rows["prediction"].tolist()

    whole = sums(pictured, batch_size=3, workers=3)
    assert (sums(pictured.select([3, 6]), workers=0), whole[:4]) == ([whole[3], whole[6]], whole[4:])
    assert set(sums(pictured, seed=1)).isdisjoint(whole)
    clean, noisy = (np.asarray(data.image(0), float) for data in (pictured, pictured.vary(C.noise(0.05))))
    assert (noisy - clean)[(clean > 50) & (clean < 205)].std() == pytest.approx(0.05 * 255, rel=0.1)


def test_shuffled_images_do_not_depend_on_the_order_of_the_rows():
    table = pd.DataFrame({"question_id": range(30), "question": "Why?", "image_id": np.arange(30) // 3, "answer": "a"})
    first, second = (
        vk.load(each).shuffle_images(4).rows.set_index("question_id")["image_id"] for each in (table, table[::-1])
    )
    assert first.equals(second.sort_index())
    assert (first != table["image_id"]).all()


def test_conditions_chain_and_a_users_own_needs_its_code_to_be_shown_again(pictured, tmp_path):
    mirror = vk.Condition("mirror", image=ImageOps.mirror, question=str.upper)
    varied = pictured.vary(mirror).vary(C.resize(6)).select([1, 2])
    run = vk.validate(
        lambda b: [f"{q} {i.size}" for q, i in zip(b.questions, b.images, strict=True)], varied, out=tmp_path / "run"
    )
    assert (run.condition, run.rows["prediction"][0]) == ("mirror + resize(6)", "WHAT IS 1? (6, 4)")
    assert run.setup.data == vk.validate(pixel_sums, pictured.select([1, 2])).setup.data
    with pytest.warns(UserWarning, match="your own condition"):
        assert vk.open_run(tmp_path / "run").data is None, "never the clean image under the condition's name"
    assert vk.open_run(tmp_path / "run", data=varied).data.image(1).size == (6, 4)


def test_a_model_on_stored_features_gets_them_made_again_or_is_refused(sample, sample_model, pictured, numbered):
    some = sample.sample(200)
    plain, same, blurred = (
        vk.validate(sample_model, data)
        for data in (some, some.vary(vk.Condition("copy", image=Image.Image.copy)), some.vary(C.blur(12)))
    )
    assert (same.rows["prediction"] == plain.rows["prediction"]).mean() > 0.98
    assert blurred.accuracy < plain.accuracy - 0.1
    with pytest.raises(vk.InputError, match="images="):
        numbered.vary(C.blur(1))
    numbered.image_store = pictured.image_store
    with pytest.raises(vk.InputError, match=r"which backbone.*under blur\(1\)"):
        vk.validate(Reader(), numbered.select([100]).vary(C.blur(1)))
    assert set(vk.validate(Reader(), numbered.vary(C.no_image())).rows["prediction"]) == {"0"}


def test_on_shuffled_images_the_sample_model_is_about_as_good_as_the_blind_one(sample, sample_model):
    shuffled = vk.validate(sample_model, sample.vary(C.shuffled_images()))
    assert abs(shuffled.accuracy - vk.validate(vk.load_model("sample-blind"), sample).accuracy) < 0.1


def test_a_new_question_gets_new_tokens_and_a_new_prompt_must_be_read(sample, sample_model):
    some = sample.sample(30)
    same_question = some.vary(vk.Condition("one question", question=lambda _: some.rows["question"][0]))
    tokens = vk.validate(lambda batch: list(map(str, batch.tokens.tolist())), same_question).rows["prediction"]
    assert set(tokens) == {str(some.encoding.tokens[0].tolist())}
    prompted = some.vary(C.prompt("Think. {question}"))
    with pytest.raises(vk.InputError, match="does not reach sample"):
        vk.validate(sample_model, prompted)
    run = vk.validate(lambda batch: batch.prompts, prompted)
    first = some.rows.iloc[0]
    assert (run.prompt(first["question_id"]), run.setup.prompt) == (f"Think. {first['question']}", "Think. {question}")


def test_a_served_model_is_sent_the_varied_pixels(pictured):
    with Server() as server:
        model = vk.load_model("openai:mock", base_url=server.url, check_images=False)
        for condition in (C.blur(2), C.no_image()):
            vk.validate(model, pictured.select([0]).vary(condition))
        blurred, blind = (request.body["messages"][0]["content"] for request in server.requests)
    sent = Image.open(io.BytesIO(b64decode(blurred[0]["image_url"]["url"].partition(",")[2])))
    assert (np.asarray(sent) == np.asarray(pictured.image(0).filter(ImageFilter.GaussianBlur(2)))).all()
    assert "image_url" not in str(blind)


def choices(options, answers):
    return vk.load(pd.DataFrame({"question": "Which?", "options": options, "answer": answers}))


@given(st.lists(st.sampled_from("ABCD"), min_size=6, max_size=9), st.integers(0, 99))
def test_the_reference_moves_with_its_option(letters, seed):
    data = choices([["cat", "dog", "fox", "owl"]] * len(letters), letters)
    varied = data.vary(C.shuffled_options(seed))

    def right_texts(rows):
        return [
            options[ascii_uppercase.index(answers[0])]
            for options, answers in zip(rows["options"], rows["answers"], strict=True)
        ]

    assert right_texts(varied.rows) == right_texts(data.rows)
    assert varied.rows["options"].tolist() != data.rows["options"].tolist()
    later = data.select(range(1, len(letters))).vary(C.shuffled_options(seed))
    assert later.rows["options"].tolist() == varied.rows["options"].tolist()[1:]


@pytest.mark.parametrize(
    ("options", "fixed"),
    [
        (["cat", "dog", "fox", "All of the above"], [3]),
        *[
            (["cat", "dog", text, "fox", "owl"], [0, 1, 2, 3, 4])
            for text in (
                *("Both A and B", "both (a) and (b)", "A+B", "A und B", "A和B", "a and b", "a) or b)", "A/B", "AB"),
                *("A, B", "AとB", "A와 B", "A et B", "A but not B", "Same as A", "Only (b)", "Options 1 and 2"),
                *("The first two", "A as well as B", "A y B", "\u0410 \u0438 \u0411", "\uff21和\uff22"),
            )
        ],
        (["cat", "dog", "fox", "All the previous"], [3]),
        (["cat", "dog", "fox", "以上都不是"], [3]),
        (["cat", "dog", "fox", "Todas las anteriores"], [3]),
        (["A cat", "a dog or a fox", "A dog, not a cat", "Point D"], []),
        (["cat", "dog", "none of these", "fox", "owl"], [2]),
        (["cat", "dog", "fox", "Neither"], [3]),
        (["above the table", "below the table", "Vitamin A"], []),
    ],
)
def test_options_that_depend_on_their_place_keep_it(options, fixed):
    data = choices([options] * 40 + [list("uvwxyz")], "A")
    shuffled = np.array(data.vary(C.shuffled_options()).rows["options"].tolist()[:40])
    assert np.flatnonzero((shuffled == options).all(axis=0)).tolist() == fixed
    if fixed == [2]:
        assert set(shuffled[:, :2].flat) == {"cat", "dog"}


def test_options_in_the_picture_or_none_at_all_are_refused():
    for data in (choices([["A", "B", "C"]] * 9, "A"), make_data([["a"]])):
        with pytest.raises(vk.InputError, match="shuffled_options"):
            data.vary(C.shuffled_options())
    with pytest.raises(vk.InputError, match="does not reach"):
        vk.validate(lambda batch: batch.questions, choices([["cat", "dog"]] * 9, "A").vary(C.shuffled_options()))


@pytest.mark.parametrize(
    "text", ["blur", "blur(-1)", "noise(25)", "jpeg(1.5)", "blur(x)", "open('f')", "os.system(1)", "prompt('Hi')", "+"]
)
def test_a_faulty_condition_is_refused(text):
    with pytest.raises(vk.InputError):
        written_as(text)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(1, 100), st.integers(0, 9))
def test_a_sample_by_a_column_gives_each_value_its_share(sizes, n, seed):
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    data = make_data([["a"]] * len(kinds), kind=kinds)
    drawn = np.bincount(data.sample(n, seed, by="kind").rows["kind"], minlength=len(sizes))
    assert np.abs(drawn - np.array(sizes) * min(n / len(kinds), 1)).max() <= 1
    assert set(data.sample(n, seed, by="kind").rows["question_id"]) <= set(
        data.sample(n + 9, seed, by="kind").rows["question_id"]
    )
