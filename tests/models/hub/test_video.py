"""Video through a model's own processor. Those need torchvision, so `make test-video` runs these."""

import pandas as pd
import pytest
import torch
import transformers as hf

import vqakit as vk
from tests.models.hub import shrunk, stock
from tests.sequences.clips import decoded_from_the_start, write_clip
from vqakit.data.media.videos import with_videos

pytestmark = pytest.mark.torchvision
RATE, COUNT, TAKEN = 10, 40, [0, 13, 26, 39]


def tiny_model(kind):
    network, processor = shrunk.build(kind)
    images = processor.image_processor
    if kind.startswith("qwen"):
        own = hf.Qwen3VLVideoProcessor if kind == "qwen3_vl" else hf.Qwen2VLVideoProcessor
        videos = own(patch_size=images.patch_size, size={"shortest_edge": 64, "longest_edge": 1024})
        mark = f"<|vision_start|>{processor.video_token}<|vision_end|>"
    else:
        own = hf.InternVLVideoProcessor if kind == "internvl" else hf.LlavaOnevisionVideoProcessor
        videos, mark = own(size=shrunk.SQUARE), processor.video_token
    processor.video_processor = videos
    image = "{% if part.type == 'image' %}"
    assert image in processor.chat_template
    processor.chat_template = processor.chat_template.replace(
        image, f"{{% if part.type == 'video' %}}{mark}{{% elif part.type == 'image' %}}"
    )
    return network, processor


def check(model, tmp_path, steps):
    """The oracle gives the processor the clip's own frame numbers and rate."""
    pixels, _ = decoded_from_the_start(write_clip(tmp_path / "a.mp4", COUNT, rate=RATE))
    data = vk.load(pd.DataFrame({"question": ["what moves?", "why?"], "answer": "a"}))
    data.rows["video"] = "a.mp4"
    rows = vk.validate(model, with_videos(data, tmp_path, frames=len(TAKEN)), protocol="exact").rows
    metadata = {"total_num_frames": COUNT, "fps": RATE, "frames_indices": TAKEN, "duration": COUNT / RATE}
    for row in rows.itertuples():
        video = {"type": "video", "video": [pixels[at] for at in TAKEN]}
        inputs = model.processor.apply_chat_template(
            [{"role": "user", "content": [video, {"type": "text", "text": row.question}]}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            processor_kwargs={"do_sample_frames": False, "video_metadata": [metadata]},
        )
        end = model._stops
        output = model.network.generate(
            **inputs,
            max_new_tokens=steps,
            do_sample=False,
            eos_token_id=end,
            output_scores=True,
            return_dict_in_generate=True,
        )
        written = output.sequences[0, inputs["input_ids"].shape[1] :].tolist()
        assert row.prompt_tokens == inputs["input_ids"].shape[1]
        assert row.reply_tokens == len(written)
        expected = torch.tensor(-stock.sequence_cost(torch.cat(output.scores), written)).exp().item()
        assert row.confidence == pytest.approx(expected, rel=5e-3)
        assert getattr(row, "raw_prediction", row.prediction) == model.processor.decode(
            written, skip_special_tokens=True
        )


@pytest.mark.parametrize("kind", ["qwen2_5_vl", "qwen3_vl", "llava_onevision", "internvl"])
def test_a_tiny_model_replies_as_its_own_generate_does(tmp_path, kind):
    network, processor = tiny_model(kind)
    check(vk.load_model(network, processor=processor, prompt="{question}", max_new_tokens=5), tmp_path, 5)


@pytest.mark.hub
def test_smolvlm2_replies_as_its_own_generate_does(tmp_path):
    model = vk.load_model("HuggingFaceTB/SmolVLM2-256M-Video-Instruct", prompt="{question}", max_new_tokens=4)
    check(model, tmp_path, 4)
