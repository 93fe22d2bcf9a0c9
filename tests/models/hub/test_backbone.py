import json

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import vqakit as vk
from tests.models.hub import tiny
from vqakit.data.media.features import features_by_id
from vqakit.errors import InputError
from vqakit.models.hub.backbone import SUPPORTED, load_hub_backbone

MEAN, STD = [0.2, 0.4, 0.6], [0.5, 0.25, 0.1]
IMAGES = [tiny.picture(0), tiny.picture(1, (20, 90))]
PATCHES = tiny.LAYERS | {"image_size": 32, "patch_size": 8}
STAGES = {"hidden_sizes": [16, 32], "depths": [1, 1]}
WINDOWS = {"image_size": 32, "patch_size": 4, "embed_dim": 16, "depths": [1, 1], "num_heads": [2, 2], "window_size": 2}
# Each turns 32 px into a 4 x 4 grid of 32 channels. The number counts the tokens before the grid.
MODELS = {
    "resnet": (hf.ResNetForImageClassification, STAGES | {"embedding_size": 8}, None),
    "regnet": (hf.RegNetModel, STAGES | {"embedding_size": 8, "groups_width": 8}, None),
    "convnext": (hf.ConvNextForImageClassification, STAGES | {"num_stages": 2}, None),
    "convnextv2": (hf.ConvNextV2Model, STAGES | {"num_stages": 2}, None),
    "swin": (hf.SwinForImageClassification, WINDOWS, 0),
    "swinv2": (hf.Swinv2Model, WINDOWS, 0),
    "vit": (hf.ViTForImageClassification, PATCHES, 1),
    "deit": (hf.DeiTForImageClassificationWithTeacher, PATCHES, 2),
    "dinov2": (hf.Dinov2Model, PATCHES, 1),
    "dinov2_with_registers": (hf.Dinov2WithRegistersModel, PATCHES | {"num_register_tokens": 9}, 10),
    "dinov3_vit": (hf.DINOv3ViTModel, PATCHES | {"num_register_tokens": 4}, 5),
    "clip": (hf.CLIPModel, {"vision_config": PATCHES, "text_config": tiny.LAYERS}, 1),
    "clip_vision_model": (hf.CLIPVisionModel, PATCHES, 1),
    "siglip": (hf.SiglipModel, {"vision_config": PATCHES, "text_config": tiny.LAYERS}, 0),
    "siglip_vision_model": (hf.SiglipVisionModel, PATCHES, 0),
}


def save(folder, kind):
    """Save a tiny model, and return its vision part."""
    network_class, options, _ = MODELS[kind]
    torch.manual_seed(0)
    network = network_class(network_class.config_class(**options)).eval()
    network.save_pretrained(folder)
    processor = hf.CLIPImageProcessorPil(size={"shortest_edge": 40}, crop_size=32, image_mean=MEAN, image_std=STD)
    processor.save_pretrained(folder)
    return network.base_model if "For" in network_class.__name__ else getattr(network, "vision_model", network)


def load(folder, **options):
    return load_hub_backbone(str(folder), device=tiny.CPU, **options)


def squash(images, size, mean=MEAN, std=STD):
    pixels = np.stack([image.resize((size, size), Image.Resampling.BICUBIC) for image in images]) / 255
    return torch.tensor((pixels - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


@pytest.mark.parametrize("kind", SUPPORTED)
@torch.no_grad()
def test_features_are_the_models_own_with_channels_last(tmp_path, kind):
    output = save(tmp_path, kind)(squash(IMAGES, 32), output_hidden_states=True)
    skipped = MODELS[kind][2]

    def flat(states):
        return states.flatten(2).mT if skipped is None else states[:, skipped:]

    def check(features, expected):
        torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)

    backbone = load(tmp_path)
    check(backbone(IMAGES), flat(output.last_hidden_state).unflatten(1, (4, 4)))
    assert backbone.layers[2:] == [f"hidden.{index}" for index in range(len(output.hidden_states))]
    for layer, states in zip(backbone.layers[2:], output.hidden_states, strict=True):
        check(load(tmp_path, layer=layer)(IMAGES).flatten(1, 2), flat(states))
    pooled = output.last_hidden_state[:, 0] if kind in ("vit", "deit") else output.pooler_output.flatten(1)
    check(load(tmp_path, layer="pooled")(IMAGES), pooled)
    assert load(tmp_path, size=64)(IMAGES).shape == (2, 8, 8, 32)


def test_features_do_not_depend_on_the_batch_and_carry_no_gradient(tmp_path):
    save(tmp_path, "resnet")
    backbone = load(tmp_path)
    features = backbone(IMAGES)
    torch.testing.assert_close(features[1:], backbone(IMAGES[1:]))
    assert not features.requires_grad
    assert (backbone.revision, backbone.layer, backbone.size) == (None, "last", 32)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("resnet", {"layer": "res5c"}, "'last', 'pooled', 'hidden.0', 'hidden.1', 'hidden.2'; got 'res5c'"),
        ("resnet", {"size": 0}, "positive integer"),
        ("vit", {"size": 36}, "multiple of 8"),
        ("convnext", {"size": 7}, "at least 8"),
    ],
)
def test_a_bad_layer_or_size_is_refused(tmp_path, kind, options, message):
    save(tmp_path, kind)
    with pytest.raises(InputError, match=message):
        load(tmp_path, **options)


@torch.no_grad()
def test_a_model_whose_own_size_is_no_multiple_of_its_patch(tmp_path):
    network = hf.SiglipVisionModel(hf.SiglipVisionConfig(**tiny.LAYERS, image_size=38, patch_size=7)).eval()
    network.save_pretrained(tmp_path)
    hf.SiglipImageProcessorPil(size={"height": 38, "width": 38}).save_pretrained(tmp_path)
    expected = network(squash(IMAGES, 38, 0.5, 0.5)).last_hidden_state.unflatten(1, (5, 5))
    for size in (None, 38):
        torch.testing.assert_close(load(tmp_path, size=size)(IMAGES), expected, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_dinov3_needs_no_torchvision(tmp_path):
    network = save(tmp_path, "dinov3_vit")
    settings = {"image_processor_type": "DINOv3ViTImageProcessorFast", "size": {"height": 32, "width": 32}}
    settings |= {"image_mean": MEAN, "image_std": STD, "resample": 3, "do_center_crop": None, "crop_size": None}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    expected = network(squash(IMAGES, 32)).pooler_output
    torch.testing.assert_close(load(tmp_path, layer="pooled")(IMAGES), expected, atol=1e-4, rtol=1e-4)


def test_a_folder_is_found_again_and_named_in_nothing_that_is_shared(tmp_path, sample):
    save(tmp_path / "private" / "net", "resnet")
    few = sample.select(sample.rows.index < 10)
    out = vk.extract(tmp_path / "private" / "net", few, tmp_path / "features.h5")
    few.feature_store = features_by_id([out], few.rows["image_id"])
    fit = vk.train("lstm-cnn", few, few, epochs=1, width=8, out=tmp_path / "m.safetensors")
    assert b"private" not in out.read_bytes() + fit.checkpoint.read_bytes()
    first = fit.run.rows.iloc[0]
    answer = vk.ask(vk.load_model(fit.checkpoint), first["question"], few.image(first["image_id"]))
    assert answer.confidence == pytest.approx(first["confidence"], abs=1e-4)


def test_another_kind_of_model_is_refused(saved):
    with pytest.raises(InputError, match=r"'vilt' model; a hub backbone must be one of .*resnet"):
        load(saved("vilt"))


@pytest.mark.hub
@torch.no_grad()
def test_resnet_50():
    name = "microsoft/resnet-50"
    backbone = load(name)
    pixels = squash(IMAGES, 224, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = hf.ResNetModel.from_pretrained(name, revision=backbone.revision)(pixels).last_hidden_state
    assert expected.shape == (2, 2048, 7, 7)
    assert len(backbone.revision) == 40
    torch.testing.assert_close(backbone(IMAGES), expected.permute(0, 2, 3, 1), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(load(name, layer="pooled")(IMAGES), expected.mean((2, 3)), atol=1e-3, rtol=1e-3)
    assert load(name, size=448)(IMAGES[:1]).shape == (1, 14, 14, 2048)
