import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as hf
from huggingface_hub import constants
from safetensors.torch import load_file

from tests.models.hub import tiny
from vqakit.errors import InputError
from vqakit.models.hub import load_hub_model


def load(name, **options):
    return load_hub_model(str(name), device=tiny.CPU, **options)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    """An empty download cache, with the hub out of reach."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(saved, tmp_path):
    return Path(shutil.copytree(saved("vilt"), tmp_path / "model"))


def test_without_transformers_the_error_gives_the_install_command():
    script = (
        "import sys; sys.modules.update(transformers=None, huggingface_hub=None)\n"
        "import torch, vqakit.models.hub as hub, vqakit.models.hub.backbone\n"
        "for load in (hub.load_hub_model, hub.backbone.load_hub_backbone):\n"
        "    try: load('owner/model', device=torch.device('cpu'))\n"
        "    except ValueError as error: print(type(error).__name__, error)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.count("InputError") == output.count('pip install ".[hub]"') == 2


def test_a_downloaded_model_loads_offline_with_its_revision(folder, cache):
    revision, repository = "0123456789" * 4, cache / "models--owner--model"
    shutil.copytree(folder, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    details = load("owner/model").details
    assert (details["name"], details["revision"]) == ("owner/model", revision)


def test_a_revision_is_chosen_and_an_adapter_is_found_by_its_hub_name_on_its_base(saved, cache, tmp_path):
    peft = pytest.importorskip("peft")

    def publish(folder, name, branch, commit):
        shutil.copytree(folder, cache / f"models--owner--{name}/snapshots" / commit)
        (cache / f"models--owner--{name}/refs").mkdir(exist_ok=True)
        (cache / f"models--owner--{name}/refs" / branch).write_text(commit)

    publish(saved("idefics"), "base", "main", "a" * 40)
    publish(saved("llava"), "base", "old", "b" * 40)
    old = load("owner/base", revision="old")
    assert (old.details["revision"], old.core.config.model_type) == ("b" * 40, "llava")
    settings = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    peft.get_peft_model(old.network, settings).save_pretrained(tmp_path / "lora")
    edit(tmp_path / "lora/adapter_config.json", base_model_name_or_path="owner/base", revision="old")
    publish(tmp_path / "lora", "lora", "main", "c" * 40)
    adapted = load("owner/lora")
    assert (adapted.name, adapted.details["revision"]) == ("owner/lora", "c" * 40)
    torch.testing.assert_close(adapted.core.state_dict(), old.core.state_dict())


def test_a_folder_has_one_name_however_it_is_written(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    assert load("model").details == load("./model/").details == load(folder).details
    assert load(folder).name == "model"


@pytest.mark.parametrize(
    ("name", "message"),
    [("owner/absent", "could not be fetched"), ("./no/such/folder", "neither a folder"), ("", "neither a folder")],
)
def test_a_name_that_leads_nowhere_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        load(name)


def test_a_file_is_refused(folder):
    with pytest.raises(InputError, match="is a file"):
        load(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", "{", "not valid JSON"),
        ("config.json", "[]", "holds a list"),
        ("config.json", "{}", "model_type None"),
        ("config.json", '{"model_type": "unheard-of"}', "model_type 'unheard-of'"),
        ("config.json", '{"model_type": "bert"}', "is a 'bert' model; wanted BLIP"),
        ("config.json", '{"model_type": "vilt", "hidden_size": "wide"}', "hidden_size"),
        ("model.safetensors", None, "no weights in safetensors"),
        ("model.safetensors", "cut short", "Cannot read the weights"),
        ("processor_config.json", None, "Cannot read the preprocessing"),
        ("tokenizer.json", "{", "Cannot read the preprocessing"),
        ("tokenizer.json", None, "no vocabulary"),
    ],
)
def test_a_missing_or_broken_file_is_refused(folder, file, content, message):
    (folder / file).unlink()
    if content is not None:
        (folder / file).write_text(content)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_weights_that_do_not_fit_the_configuration_are_refused(folder):
    edit(folder / "config.json", max_position_embeddings=20)
    with pytest.raises(InputError, match=r"is \(16, 32\), not \(20, 32\)"):
        load(folder)


@pytest.mark.parametrize("route", ["usual name", "index", "configuration"])
def test_pickled_weights_are_never_loaded(folder, route):
    weights = load_file(folder / "model.safetensors")
    file = "adapter_model.bin" if route == "configuration" else "pytorch_model.bin"
    torch.save(weights, folder / file)
    if route == "configuration":
        edit(folder / "config.json", transformers_weights=file)
    else:
        (folder / "model.safetensors").unlink()
    if route == "index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, file)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match="never loaded"):
        load(folder)


def test_sharded_weights_load(folder, tmp_path):
    whole = load(folder)
    whole.network.save_pretrained(tmp_path / "shards", max_shard_size="30KB")
    whole.processor.save_pretrained(tmp_path / "shards")
    assert not (tmp_path / "shards/model.safetensors").exists()
    torch.testing.assert_close(load(tmp_path / "shards").state_dict(), whole.state_dict())


def test_a_models_own_code_is_never_run(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    edit(folder / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    assert load(folder).answers == tiny.ANSWERS
    edit(folder / "config.json", model_type="own")
    with pytest.raises(InputError, match="never runs remote code"):
        load(folder)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("save", "network_class"),
    [
        (tiny.save_blip, hf.BlipForConditionalGeneration),
        (tiny.save_blip, hf.BlipForImageTextRetrieval),
        (tiny.save_vilt, hf.ViltForMaskedLM),
        (tiny.save_vilt, hf.ViltForTokenClassification),
    ],
)
def test_a_checkpoint_for_another_task_is_refused(tmp_path, save, network_class):
    with pytest.raises(InputError, match="not trained for question answering"):
        load(save(tmp_path / "other", network_class))


@pytest.mark.parametrize("kind", ["blip", "vilt"])
def test_a_prompt_is_refused_where_there_is_none(saved, kind):
    with pytest.raises(InputError, match="takes no prompt"):
        load(saved(kind), prompt="{question}")


def test_an_integer_type_is_refused(folder):
    with pytest.raises(InputError, match=r"got torch\.int8"):
        load(folder, dtype=torch.int8)
