import pandas as pd
import pytest
from tqdm import tqdm

import vqakit as vk

DATA = vk.load(pd.DataFrame({"question": [f"Is it {number}?" for number in range(4)], "answer": "yes"}))


def thinker(request):
    thinks = "step by step" in str(request.messages)
    return vk.Reply("yes" if thinks else "no", prompt_tokens=1000, reply_tokens=100_000)


def test_conditions_take_the_names_of_a_dict(tmp_path):
    conditions = {
        "step by step": vk.conditions.prompt("{question}\nThink step by step."),
        "loud": [vk.Condition("upper", question=str.upper), vk.conditions.prompt("{question}!")],
    }
    table = vk.sweep({"m": vk.chat_model(thinker)}, DATA, conditions=conditions, out=tmp_path, baseline="loud")
    for each in (table, vk.results(tmp_path)):
        assert each.rows[["condition", "value"]].fillna("").to_numpy().tolist() == [
            ["", 0],
            ["step by step", 1],
            ["loud", 0],
        ]
    assert table.subject("column", *table.position(None, None, "all", "loud"))[0].keys() == {"m, loud"}


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "acuracy"},
        {"metric": {"other": "accuracy"}},
        {"metric": "maj@3", "seeds": [0, 1]},
        {"prices": {"n": (1, 1)}},
    ],
)
def test_a_mistake_about_the_table_is_refused_before_any_model_runs(options, tmp_path):
    with pytest.raises(vk.InputError):
        vk.sweep({"m": lambda batch: pytest.fail("asked")}, DATA, out=tmp_path / "runs", **options)
    assert not (tmp_path / "runs").exists()


def test_a_sweep_shows_what_it_has_spent_and_what_is_to_go(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(tqdm, "set_postfix_str", lambda bar, text, refresh: shown.append(text))
    models = dict.fromkeys("ab", vk.chat_model(thinker))
    table = vk.sweep(models, DATA, out=tmp_path, prices={"a": (0, 10), "b": (0, 20)}, metric="accuracy")
    assert (shown[0], shown[-1]) == ("spent 4.00, and about 8.00 to go", "spent 12.00")
    assert table.rows["price"].tolist() == [4, 8]


def test_an_interrupted_sweep_shows_what_is_pending_and_how_to_go_on(tmp_path):
    def stopping(batch):
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="whether first, second is unchanged.*resume=True"):
        table = vk.sweep(
            {"first": lambda batch: ["yes"] * len(batch), "second": stopping}, DATA, out=tmp_path, average=True
        )
    assert "| second | pending | – |" in table.to_markdown()
    assert table.rows["model"].tolist() == ["first"] * 2


def test_the_review_of_a_data_set_is_no_row_of_its_folders_table(tmp_path):
    data = vk.load([{"question": "What?", "answer": "a"}])
    vk.score({0: "a"}, data, name="mine", out=tmp_path / "mine")
    vk.browse(data, out=tmp_path / "review").close()
    assert vk.results(tmp_path).rows["model"].tolist() == ["mine"]
