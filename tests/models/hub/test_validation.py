import numpy as np
import pytest

import vqakit as vk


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
            vk.load_model(saved("idefics"), prompt=prompt), sample, batches=1, batch_size=2, out=tmp_path
        )

    validate("Briefly: {question}")
    run = vk.open_run(tmp_path)
    assert run.model["prompt"] == "Briefly: {question}"
    assert run.rows["raw_prediction"].notna().all()
    with pytest.raises(vk.InputError, match="prompt"):
        validate("{question}")
