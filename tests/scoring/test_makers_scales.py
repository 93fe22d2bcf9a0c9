"""One box and one point, written as each model's makers write them, and where that puts them in the image."""

import json

import numpy as np
import pytest

import vqakit as vk
from vqakit.metrics import read_points

SIZE = {"image_width": 2000, "image_height": 1000, "resized_width": 1400, "resized_height": 700}
BOX, POINT = [600, 200, 1400, 800], [1000, 300]

# The source of each format, a reply, the scale to give, and the makers' own arithmetic where it is not exact.
BOXES = {
    "Qwen2-VL: QwenLM/Qwen3-VL, issue 866": (
        "<|object_ref_start|>crate 4<|object_ref_end|><|box_start|>(300,200),(700,800)<|box_end|>",
        "0-1000",
        BOX,
    ),
    "Qwen2.5-VL: QwenLM/Qwen3-VL, issues 866 and 947": (
        '```json\n[{"sub_label": "marked (1, 2, 3, 4)", "bbox_2d": [420, 140, 980, 560], "label": "crate"}]\n```',
        "resized",
        BOX,
    ),
    "Qwen3-VL: QwenLM/Qwen3-VL, issues 1427 and 1927": ('{"bbox_2d": [300, 200, 700, 800]}', "0-1000", BOX),
    "InternVL: OpenGVLab/InternVL, internvl_chat/eval/refcoco/evaluate_grounding.py": (
        "crate 4[[300, 200, 700, 800]]",
        "0-1000",
        BOX,
    ),
    "GLM-4.5V: zai-org/GLM-V, issue 114": ("Here: <|begin_of_box|>[[300,200,700,800]]<|end_of_box|>", "0-1000", BOX),
    "DeepSeek-VL2: deepseek-ai/DeepSeek-VL2, deepseek_vl2/serve/app_modules/utils.py": (
        "<|ref|>crate 4<|/ref|><|det|>[[333, 0, 999, 666]]<|/det|>",
        "0-999",
        [2000 / 3, 0, 2000, 2000 / 3],
    ),
    "PaliGemma: google-research/big_vision, big_vision/pp/proj/paligemma/segmentation.py": (
        "<loc0000><loc0341><loc0682><loc1023><seg012><seg101> crate",
        None,
        [2000 / 3, 0, 2000, 2000 / 3],
    ),
    "Florence-2: transformers, models/florence2/processing_florence2.py": (
        "crate<loc_300><loc_200><loc_700><loc_800>",
        None,
        [601, 200.5, 1401, 800.5],
    ),
    "Gemini: google-gemini/cookbook, quickstarts/Spatial_understanding.ipynb": (
        '```json\n[{"box_2d": [200, 300, 800, 700], "label": "crate 4"}]\n```',
        "0-1000 yx",
        BOX,
    ),
    "LLaVA-1.5: haotian-liu/LLaVA, issue 606": ("[0.3, 0.35, 0.7, 0.65]", "0-1 padded", BOX),
    "LLaVA-1.5: transformers, models/llava/image_processing_llava.py": ("[0.1, 0.2, 0.9, 0.8]", "0-1 cropped", BOX),
}
POINTS = {
    "Qwen3-VL: QwenLM/Qwen3-VL, cookbooks/spatial_understanding.ipynb": (
        '[{"point_2d": [500, 300], "label": "handle 2"}]',
        "0-1000",
    ),
    "Qwen3-VL as an agent: QwenLM/Qwen3-VL, cookbooks/utils/agent_function_call.py": (
        'It is right of (5, 5).\n<tool_call>\n{"name": "computer_use", "arguments": '
        '{"action": "left_click", "coordinate": [500, 300]}}\n</tool_call>',
        "0-1000",
    ),
    "Gemini: third parties' prompts for Gemini Robotics-ER": ('[{"point": [300, 500], "label": "2"}]', "0-1000 yx"),
    "Aguvis: third parties' readers of its actions": ("Action: Press 2.\npyautogui.click(x=0.5, y=0.3)", None),
    "UI-TARS on Qwen2.5-VL: bytedance/UI-TARS, codes/ui_tars/action_parser.py": (
        "Thought: The handle is not at (5, 5).\nAction: click(start_box='(700,210)')",
        "resized",
    ),
    "Molmo: allenai/molmo, olmo/util.py": ('<point x="50.0" y=" 30.0" alt="handle 2">handle 2</point>', None),
    "Molmo's click: allenai/molmo, olmo/util.py": ("Click(50.0, 30.0)", "0-100"),
    "Molmo 2: a third party's copy of its makers' patterns": ('<points coords="1 1 500 300">handle 2</points>', None),
    "UI-TARS: bytedance/UI-TARS, codes/tests/action_parser_test.py": (
        "Thought: The handle is not at (5, 5).\nAction: click(point='<point>500 300</point>')",
        "0-1000",
    ),
}


def graded(replies, box, count=1, **options):
    data = vk.load([{"question": "the crate", "bbox": box, **SIZE}] * count, box_format="xyxy")
    return vk.score(dict(enumerate(replies)), data, **options)


@pytest.mark.parametrize("source", BOXES)
def test_a_box(source):
    reply, scale, wanted = BOXES[source]
    run = graded([reply], wanted, coordinates=scale)
    assert json.loads(run.rows["prediction"][0]) == pytest.approx(wanted, abs=0.01)
    assert vk.reward(run.data, coordinates=scale or "pixels")(completions=[reply], question_id=[0]) == [1]


@pytest.mark.parametrize("source", POINTS)
def test_a_point(source):
    reply, scale = POINTS[source]
    run = graded([reply], BOX, coordinates=scale, protocol="point-in-box")
    assert json.loads(run.rows["prediction"][0]) == POINT


def test_molmo_2_gives_points_for_each_image_or_frame():
    replies = ['<points coords="1 1 010 020\t2 2 030 040"/>', '<tracks coords="0.5 1 010 020;1.0 1 030 040">a</tracks>']
    assert read_points(replies) == [[[10, 20], [30, 40]]] * 2


def test_fractions_of_a_padded_square_do_not_pass_for_those_of_the_image():
    replies = ["[0.3, 0.3, 0.7, 0.45]"] * 12
    with pytest.raises(vk.InputError, match=r"coordinates='0-1 padded': 100\.00%"):
        graded(replies, [600, 100, 1400, 400], len(replies))


def test_a_few_near_misses_that_padding_would_mend_are_no_sign_of_it():
    replies = ["[0.3, 0.1, 0.7, 0.4]"] * 10 + ["[0.3, 0.3, 0.7, 0.45]"] * 3
    assert graded(replies, [600, 100, 1400, 400], len(replies)).accuracy == pytest.approx(10 / 13)


@pytest.mark.parametrize(("pads", "scale"), [(True, "0-1 padded"), (False, "0-1 cropped")])
def test_llavas_scale_finds_a_patch_where_its_processor_puts_it(pads, scale):
    transformers = pytest.importorskip("transformers")
    from PIL import Image

    from vqakit.models.hub.coordinates import habit_of

    image = Image.new("RGB", (2000, 1000))
    image.paste("red", BOX)
    processor = transformers.LlavaImageProcessor(do_pad=pads)
    seen = np.asarray(processor(image)["pixel_values"][0])
    ys, xs = np.nonzero(seen[0] > 1)
    reply = str((np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) / seen.shape[-1]).tolist())
    assert habit_of("llava", processor) == scale
    assert json.loads(graded([reply], BOX, coordinates=scale).rows["prediction"][0]) == pytest.approx(BOX, abs=10)
