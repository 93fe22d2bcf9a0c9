import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.data import layouts as files
from tests.data.layouts import IDS, IMAGE_IDS, QUESTIONS, records
from tests.runs.scoring_cases import LAYOUTS, PREDICTIONS, PROMPTS, SCORES, assert_scored, dataset, shuffled

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def three():
    return vk.load(pd.DataFrame({"id": [1, 2, 3], "question": "Is it?", "answer": "yes"}))


def test_missing_unknown_and_conflicting_ids_are_all_named(three):
    with pytest.raises(vk.InputError) as caught:
        vk.score(records(question_id=[1, 2, 2, 9], answer=["yes", "yes", "no", "no"]), three)
    for fault in ("1 question of 3 missing: 3", "1 unknown id: 9", "1 duplicate id with conflicting answers: 2"):
        assert fault in str(caught.value)


def test_a_subset_is_scored_on_request_and_says_so(three):
    given = records(question_id=[1, 2, 2, 9], answer=["yes"] * 4)
    skipped, wrong = (vk.score(given, three, missing=missing, extra="ignore") for missing in ("skip", "wrong"))
    assert (skipped.accuracy, skipped.complete, skipped.rows["question_id"].tolist()) == (1, False, [1, 2])
    assert "2 of 3 questions answered" in repr(skipped)
    assert (wrong.rows["score"].tolist(), wrong.rows["prediction"].isna().tolist()) == ([1, 1, 0], [False, False, True])
    assert "1 prediction for unknown questions ignored" in repr(wrong)
    assert "1 question without a prediction" in wrong.caveats["missing"]


def test_no_option_hides_a_conflict_or_another_data_set(three):
    with pytest.raises(vk.InputError, match="conflicting"):
        vk.score(records(question_id=[2, 2], answer=["yes", "Yes"]), three, missing="wrong", extra="ignore")
    with pytest.raises(vk.InputError, match=r"None of the ids.*\(7, 8\).*\(1, 2, 3\)"):
        vk.score({7: "yes", 8: "no"}, three, missing="wrong", extra="ignore")


@pytest.mark.parametrize(
    ("ids", "given", "message"),
    [
        ([f"0{key}" for key in IDS], IDS, "leading zeros"),
        (["09", *map(str, IDS[1:])], [9, *IDS[1:]], "leading zeros"),
        (IDS, ["2.62148E+08"] * 2 + IDS[2:], "rounded to a form like"),
        (IDS, np.array(IDS, np.float32), "float32"),
    ],
)
def test_damaged_ids_are_explained_and_never_guessed(ids, given, message):
    with pytest.raises(vk.InputError, match=message):
        vk.score(records(question_id=given, answer=PREDICTIONS), dataset(question_id=ids))


@pytest.mark.parametrize("name", [name for name in LAYOUTS if not name.startswith("lmms_0")])
@pytest.mark.parametrize("kept", [[2], [0, 1, 3, 5]])
def test_full_predictions_on_a_part_of_the_data(name, kept):
    run = vk.score(LAYOUTS[name], dataset().select([IDS[place] for place in kept]), extra="ignore")
    assert run.rows["score"].tolist() == [SCORES[place] for place in kept]


def test_row_numbers_are_checked_against_the_question():
    reordered = vk.load(dataset().rows.iloc[[0, 1, 2, 3, 5, 4]])
    with pytest.raises(vk.InputError, match=r"doc_id.*does not match in 2 rows.*Which"):
        vk.score(LAYOUTS["lmms_07.jsonl"], reordered)
    with pytest.raises(vk.InputError, match="no 'input' or question text"):
        vk.score(shuffled(doc_id=range(6), filtered_resps=PREDICTIONS), dataset())


@pytest.mark.parametrize("column", ["question", "prompt"])
def test_equal_ids_with_other_questions_are_refused(column):
    with pytest.raises(vk.InputError, match="different questions under 6 ids"):
        vk.score(shuffled(question_id=IDS, answer=PREDICTIONS, **{column: QUESTIONS[::-1]}), dataset())


def test_equal_ids_with_other_images_are_refused():
    with pytest.raises(vk.InputError, match="different images for 4 ids"):
        vk.score(shuffled(question_id=IDS, image_id=IMAGE_IDS[::-1], answer=PREDICTIONS), dataset())


@pytest.mark.parametrize(
    "columns",
    [
        {"question": [text.upper().replace("'", "\u2019").replace(" ", "\xa0").rstrip("?") for text in QUESTIONS]},
        {"prompt": ["Answer briefly."] * 6},
        {"image": ["photo_9.jpg", *(f"photo_{number}.jpg" for number in range(5))]},
    ],
)
def test_retyping_an_instruction_or_other_image_names_are_no_mismatch(columns):
    assert_scored(vk.score(shuffled(question_id=IDS, answer=PREDICTIONS, **columns), dataset()))


def test_questions_decoded_from_tokens_match_their_originals(tmp_path):
    data = vk.load(files.write_h5json_files(tmp_path), split="test")
    asked = ["Is it red?", "How many?", "Is it mauve?", "How?", "Red?", "It?"]
    assert vk.score(shuffled(question_id=IDS, question=asked, prediction=PREDICTIONS), data).accuracy == 2 / 6


def test_an_image_with_several_questions_needs_more_than_its_name():
    with pytest.raises(vk.InputError, match="several questions each"):
        vk.score(shuffled(image_id=IMAGE_IDS, answer=PREDICTIONS), dataset())


@pytest.mark.parametrize("keys", [[1, 2, 3, 4, 5, 6], [f"q_{number}" for number in range(1, 7)]])
def test_unknown_ids_are_not_taken_for_the_images_of_the_same_number(keys):
    with pytest.raises(vk.InputError, match="None of the ids"):
        vk.score(shuffled(question_id=keys, answer=PREDICTIONS), dataset(image_id=[1, 2, 3, 4, 5, 6]))


def test_by_image_a_question_is_not_taken_for_one_that_it_contains():
    asked = ["What is this?", "What is this made of?", "What is this?"]
    data = vk.load(pd.DataFrame({"id": [1, 2, 3], "image": "a.jpg", "question": asked, "answer": "x"}))
    given = records(
        question_id=["a"] * 3, prompt=[asked[n] + "\nOCR: this" for n in (1, 0, 2)], text=["wood", "p", "q"]
    )
    assert vk.score(given, data).rows["prediction"].tolist() == ["p", "wood", "q"]
    assert vk.score(given[:2], data.select([1]), extra="ignore").rows["prediction"].tolist() == ["p"]


def test_by_image_an_unknown_question_is_reported():
    rows = shuffled(question_id=IMAGE_IDS, prompt=[*PROMPTS[:5], "Is this a pipe?"], text=PREDICTIONS)
    with pytest.raises(vk.InputError, match=r"(?s)missing: 42002.*unknown id: 42"):
        vk.score(rows, dataset())


def test_a_hexadecimal_id_is_not_taken_for_a_rounded_number():
    data = vk.load(pd.DataFrame({"question": ["Why?"], "answer": ["so"]}))
    with pytest.raises(vk.InputError, match="for this data set and split"):
        vk.score({"7e40293817465021": "so"}, data)
