import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

import vqakit as vk
from tests.browser.lab import free_port, wait_for_port
from vqakit.cli import main
from vqakit.shipped import shipped_folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        assert main(list(map(str, arguments))) == code, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out) if "--json" in arguments else printed.out

    return run


def test_the_demo_stores_a_run_a_plot_and_a_report_and_overwrites_nothing(cli, tmp_path, sample_run):
    assert f"{sample_run.accuracy:.2%} under official" in cli("demo")
    folder = tmp_path / "vqakit-demo"
    assert vk.open_run(folder).complete
    assert (folder / "batches.png").read_bytes().startswith(b"\x89PNG")
    assert "on shuffled images" in (folder / "report.html").read_text(encoding="utf-8")
    (folder / "report.html").write_text("edited")
    assert cli("demo", "--json")["accuracy"] == sample_run.accuracy
    assert (folder / "report.html").read_text() == "edited"


def test_validate_score_compare_and_report(cli, tmp_path, sample_run):
    blind = cli("validate", "sample", "--model", "sample-blind", "--out", "blind", "--json", "--by", "answer_type")
    assert (blind["questions"], blind["protocol"], len(blind["groups"])) == (2181, "official", 3)
    sample_run.export(tmp_path / "film.json")
    for _ in range(2):
        assert cli("score", "sample", "film.json", "--out", "film", "--json")["accuracy"] == sample_run.accuracy
    assert "already holds a run" in cli("score", "sample", "film.json", "--out", "blind", code=2)
    assert "already holds a run" in cli("score", "sample", "film.json", "--out", "film", "--name", "other", code=2)
    diff = cli("compare", "blind", "film", "--by", "question_type", "--json")
    assert diff["difference"] == pytest.approx(sample_run.accuracy - blind["accuracy"])
    assert [row["p_value"] is None for row in cli("compare", "blind", "film", "film", "--json")["runs"]] == [
        True,
        False,
        False,
    ]
    reported = cli("report", "blind", "film", "--prior", "blind", "--out", "report.html", "--json")
    assert reported["comparison"]["difference"] == diff["difference"]
    assert "From sample-blind to film" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_what_a_model_prints_stays_out_of_the_json(cli, tmp_path):
    (tmp_path / "chatty.py").write_text("def model(batch):\n    print('hello')\n    return ['yes'] * len(batch)\n")
    result = cli("validate", "sample", "--model", "chatty:model", "--batches", 2, "--json")
    assert (result["questions"], result["complete"], result["cost"]) == (256, False, None)


def test_official_json_and_photos_reach_a_trained_model(cli, tmp_path):
    folder = shipped_folder("data_samples")
    data = [folder / "official", "--split", "val", "--images", folder / "images"]
    assert cli("extract", *data, "--backbone", "patches", "--out", "features.h5", "--json")["images"] == {"val": 400}
    both = [*data, "--val-split", "val"]
    cli("convert", *both, "--out", "prepro")
    assert cli("info", "prepro", "--split", "test", "--json")["questions"] == 2181
    fit = cli("train", *both, "--features", "features.h5", "--epochs", 1, "--width", 8, "--plot", "cost.png", "--json")
    converted = ["prepro", "--features", "features.h5", "--annotations", folder / "official"]
    assert cli("validate", *converted, "--model", "model.safetensors", "--json")["accuracy"] == fit["accuracy"]
    assert (tmp_path / "cost.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info nowhere", "no file or folder"),
        ("info sample --split dev", "train, val, test"),
        ("validate sample --model nothing", "no model 'nothing'"),
        ("validate sample --model sample --batch-size 0", "positive integer"),
        ("validate sample --model sample --by colour", "answer_type"),
        ("validate sample --model sample --export run.txt", ".json"),
        ("score sample absent.json", "absent.json"),
        ("compare . .", "not a stored run"),
        ("train sample --model resnet", "'san'"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(cli, arguments, message):
    assert message in cli(*arguments.split(), code=2)


def test_lab_keeps_edited_notebooks_and_wants_a_token(tmp_path):
    (tmp_path / "01_tour.ipynb").write_text("edited")
    port, environment = (
        free_port(),
        os.environ | {"JUPYTER_CONFIG_DIR": str(tmp_path), "JUPYTER_RUNTIME_DIR": str(tmp_path)},
    )
    command = [sys.executable, "-m", "vqakit", "lab", tmp_path, "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port, server)
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"http://127.0.0.1:{port}/api/contents"
                )
            (record,) = (json.loads(path.read_text()) for path in tmp_path.glob("jpserver-*.json"))
        finally:
            server.terminate()
    assert record["hostname"] == "localhost"
    assert (tmp_path / "01_tour.ipynb").read_text() == "edited"
    assert len(list(tmp_path.glob("*.ipynb"))) == 14


def test_llava_prints_its_published_score(cli, reference):
    printed = cli("score", reference / "textvqa/data", reference / "textvqa/predictions/llava-v1.5-13b.jsonl")
    assert "61.25% under evalai" in printed
    assert "official gives 49.09%" in printed


def test_a_model_trained_on_vqa_rad_beats_the_best_constant_answer(cli, reference):
    data = reference / "legacy/rad_hiecoatten"
    assert "val means the test arrays" in cli("train", data, "--out", "rad.safetensors")
    flags = ["--images", reference / "vqa_rad/images", "--model", "rad.safetensors", "--out", "run"]
    assert cli("validate", data, *flags, "--json")["accuracy"] > 133 / 451
    shown = vk.browse(vk.open_run("run"), outcome="wrong").widget().pictures
    assert shown
    assert all("url" in picture for [picture] in shown.values())


@pytest.mark.parametrize("command", [("validate", "sample", "--export"), ("sweep", "--data", "sample", "--report")])
def test_a_file_that_exists_does_not_lead_to_discarding_the_answers(cli, tmp_path, command):
    (tmp_path / "old.json").write_text("mine")
    assert "would discard" in cli(*command, "old.json", "--model", "sample", "--out", "runs", code=2)
