"""A few steps of TRL's own trainers, on a tiny LLaVA with random weights."""

import math

import pytest
import transformers as hf
import trl

import vqakit as vk
from tests.models.hub.tiny import save_llava
from tests.training.fine_tuning import data

STEPS = {"max_steps": 2, "per_device_train_batch_size": 2, "save_strategy": "no", "logging_steps": 1}
STEPS |= {"report_to": [], "disable_tqdm": True, "use_cpu": True, "bf16": False, "gradient_checkpointing": False}


@pytest.fixture
def parts(tmp_path):
    save_llava(tmp_path)
    network = hf.AutoModelForImageTextToText.from_pretrained(tmp_path)
    return {"model": network, "processing_class": hf.AutoProcessor.from_pretrained(tmp_path)}


def test_supervised_fine_tuning_learns_only_the_completions(parts, tmp_path):
    rows = data().for_training()
    trainer = trl.SFTTrainer(**parts, args=trl.SFTConfig(tmp_path, max_length=None, **STEPS), train_dataset=rows)
    batch = trainer.data_collator([rows[0]])
    learnt = parts["processing_class"].tokenizer.decode(batch["labels"][batch["labels"] >= 0], skip_special_tokens=True)
    assert (learnt.strip(), len(batch["pixel_values"])) == ("r", 1)
    assert math.isfinite(trainer.train().training_loss)


def test_preference_tuning(parts, tmp_path):
    asked = data()
    right = dict(zip(asked.rows["question_id"], asked.rows["answers"].str[0], strict=True))
    pairs = vk.preference_pairs([vk.score(right, asked), vk.score(dict.fromkeys(right, "x"), asked)])
    trainer = trl.DPOTrainer(**parts, args=trl.DPOConfig(tmp_path, max_length=None, **STEPS), train_dataset=pairs)
    # The model starts as its own reference, and so prefers neither reply.
    assert trainer.train().training_loss == pytest.approx(math.log(2), abs=0.05)


def test_learning_from_the_protocol_as_a_reward(parts, tmp_path):
    asked = data()
    options = trl.GRPOConfig(tmp_path, num_generations=2, max_completion_length=3, **STEPS)
    trainer = trl.GRPOTrainer(**parts, args=options, train_dataset=asked.for_training(), reward_funcs=vk.reward(asked))
    trainer.train()
    rewards = [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]
    assert len(rewards) == 2 and all(0 <= reward <= 1 for reward in rewards)
