import pandas as pd

import vqakit as vk
from tests.engine.models import Reader
from tests.models.hub import tiny
from tests.served.server import Server
from vqakit.runs.command import command_of


def pasted(run, **names):
    text = command_of(vk.open_run(run.folder).header, was_asked=run.was_asked)
    exec(text, names)
    assert (names["run"].setup, names["run"].accuracy) == (run.setup, run.accuracy)
    return text


def test_pasting_gives_an_equal_setup(sample, sample_model, tmp_path):
    data = sample.vary(vk.conditions.noise(0.1, seed=2)).vary(vk.conditions.shuffled_images())
    pasted(vk.validate(sample_model, data, seed=3, name="ours", protocol="exact", out=tmp_path / "run"))


def test_paths_and_the_users_code_are_placeholders(numbered, tmp_path):
    files = {"SOURCE": tmp_path / "numbered.csv", "FEATURES": tmp_path / "numbered.h5"}
    text = pasted(
        vk.validate(Reader(), numbered, extract=str.strip, out=tmp_path / "a"),
        MODEL=Reader(),
        EXTRACT=str.strip,
        **files,
    )
    assert ("numbered.csv" in text, tmp_path.name in text) == (True, False)
    predictions = dict.fromkeys(range(100, 123), "1")
    pasted(vk.score(predictions, numbered, out=tmp_path / "b"), PREDICTIONS=predictions, **files)


def test_a_models_settings_are_in_it_and_its_secrets_are_not(tmp_path):
    data = vk.load(pd.DataFrame({"question": ["why?"], "answer": "yes"}))
    with Server() as server:
        options = {"api_key": "sk-secret", "user": "someone", "top_p": 0.5, "system": "It's\nbrief."}
        run = vk.validate(vk.load_model("openai:tiny", base_url=server.url, **options), data, out=tmp_path / "a")
        text = pasted(run, DATA=data, BASE_URL=server.url, USER="someone")
    assert not [word for word in ("secret", "someone", "127.0") if word in text]
    folder = tiny.save_llama(tmp_path / "llama")
    model = vk.load_model(folder, max_new_tokens=3, generation_options={"temperature": 0.5})
    assert tmp_path.name not in pasted(
        vk.validate(model, data, seed=1, out=tmp_path / "b"), DATA=data, MODEL_PATH=folder
    )
