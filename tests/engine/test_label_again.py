"""`vk.label` the second time: other rows, an edited list, and replies that name no single label."""

import pytest

import vqakit as vk
from tests.engine.test_label import LABELS, Scripted, planted
from vqakit.engine.labelling.prompts import read_label


def test_other_rows_add_to_the_column_unless_the_task_is_another(tmp_path):
    run, model = planted(["perception"] * 10, out=tmp_path), Scripted()
    for where in (range(6), [6, 7, 8]):
        vk.label(run, model, where=list(where), labels=LABELS)
    assert vk.open_run(tmp_path).rows["cause"].count() == run.rows["cause"].count() == 9
    vk.label(run, model, where=[0], labels=["perception"])
    assert run.rows["cause"].count() == 1


def test_peoples_checks_outlive_an_edit_of_the_list():
    run, model = planted(["perception"] * 3), Scripted()
    causes = vk.label(run, model, labels=[*LABELS, "format"])
    causes.check(0, "knowledge")
    causes.check(1, "format")
    with pytest.warns(UserWarning, match="1 label that people checked"):
        vk.label(run, model, labels=[*LABELS, "counting"])
    assert run.rows["cause"].tolist() == ["knowledge", "perception", "perception"]
    vk.label(run, model, labels=[*LABELS, "format"])
    assert run.rows["cause"].tolist() == ["knowledge", "format", "perception"]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("perception, knowledge", None),
        ("Label: perception and knowledge", None),
        ("Label: perception/knowledge", None),
        ("Label: not perception", None),
        ("Label: a perception error", "perception"),
        ("perception, since it takes the cat for a dog", "perception"),
        ("Label: perception (not knowledge)", "perception"),
        ("Label: arithmetic", "other"),
    ],
)
def test_a_reply_must_name_one_label(reply, label):
    assert read_label(reply, dict.fromkeys(LABELS, ""))[0] == label
