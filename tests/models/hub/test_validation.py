import numpy as np
import pandas as pd
import pytest

import vqakit as vk
from tests.models.hub import tiny
from vqakit.cli import main


@pytest.mark.parametrize("kind", ["blip", "idefics", "vilt"])
def test_a_folder_validates_with_a_confidence_for_each_question(saved, sample, kind):
    model = vk.load_model(saved(kind), device="cpu")
    run = vk.validate(model, sample, batches=1)
    assert len(run) == model.batch_size
    assert run.rows["confidence"].between(0, 1).all()
    assert kind == "vilt" or np.isfinite(run.rows["cost"]).all()


def test_a_run_records_the_prompt_and_the_reply_and_refuses_another_prompt(saved, sample, tmp_path):
    def validate(prompt):
        return vk.validate(
            vk.load_model(saved("idefics"), prompt=prompt, max_new_tokens=3),
            sample,
            batches=1,
            batch_size=2,
            out=tmp_path,
        )

    validate("Briefly: {question}")
    run = vk.open_run(tmp_path)
    assert run.model["prompt"] == "Briefly: {question}"
    assert (run.rows["reply_status"] == "cut").all()
    with pytest.raises(vk.InputError, match="prompt"):
        validate("{question}")


def mixed_questions():
    images = [[tiny.picture(0)], [tiny.picture(0), tiny.picture(1)], []]
    return vk.load(
        pd.DataFrame({"question": "Which?", "options": [["red", "blue"]] * 3, "images": images, "answer": "B"})
    )


def test_options_and_all_of_a_questions_images_reach_a_chat_model(saved):
    model, read = vk.load_model(saved("llava"), max_new_tokens=1), []
    model.network.get_input_embeddings().register_forward_hook(lambda _, inputs, __: read.append(inputs[0]))
    sizes = vk.validate(model, mixed_questions()).rows["prompt_tokens"]
    assert "Which?\nA. red\nB. blue\nAnswer with the option's letter" in model.tokenizer.decode(read[-2][0])
    assert (sizes - sizes[2]).tolist() == [4, 8, 0]


def test_a_model_of_one_image_is_not_shown_the_first_of_several(saved):
    with pytest.raises(vk.InputError, match=r"2 images, and .* reads exactly one"):
        vk.validate(vk.load_model(saved("blip")), mixed_questions())


def test_the_flags_reach_the_model_and_its_folder_reaches_no_shared_file(saved, tmp_path):
    flags = ["--one-tile", "--thinking", "--max-new-tokens", "2", "--batches", "1", "--out", str(tmp_path / "run")]
    assert main(["validate", "sample", "--model", saved("idefics"), *flags]) == 0
    run = vk.open_run(tmp_path / "run")
    assert {"image_splitting": "False", "thinking": "True", "max_new_tokens": "2"}.items() <= run.model.items()
    vk.write_report(run, tmp_path / "report.html")
    for file in (tmp_path / "report.html", tmp_path / "run/run.json"):
        assert tmp_path.parent.name not in file.read_text(encoding="utf-8")
