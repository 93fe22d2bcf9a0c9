import json
import subprocess
import sys

import pytest
import torch

import vqakit as vk

hf = pytest.importorskip("transformers")
lightning = pytest.importorskip("lightning")
pytest.importorskip("peft")
from tests.browser.lab import free_port  # noqa: E402
from tests.models.hub import tiny  # noqa: E402
from tests.training.fine_tuning import ASKING, data, lightning_fit, parts, trainer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny.save_llava(tmp_path_factory.mktemp("base"))


def steps_in(folder):
    return {run.step: run for run in map(vk.open_run, sorted(folder.glob("step-*")))}


def assert_same_weights(one, other):
    assert all(torch.equal(*pair) for pair in zip(one.parameters(), other.parameters(), strict=True))


def test_the_trainer_learns_the_same_weights_logs_the_scalars_and_chooses_by_them(base, tmp_path):
    class Logger(hf.TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            logged.append((state.global_step, logs.get("eval_accuracy")))

    logged, (network, processor), (alone, _) = [], parts(base, lora=True), parts(base, lora=True)
    trainer(alone, processor, tmp_path / "alone", [], gradient_checkpointing=True, eval_on_start=True).train()
    callback = vk.callbacks.TrainerValidation(data(), processor=processor, out=tmp_path / "runs", **ASKING)
    choosing = {"save_strategy": "steps", "save_steps": 20, "metric_for_best_model": "accuracy", "eval_on_start": True}
    training = trainer(network, processor, tmp_path, [Logger(), callback], gradient_checkpointing=True, **choosing)
    training.train()
    assert_same_weights(network, alone)
    runs = steps_in(tmp_path / "runs")
    assert (list(runs), runs[0].accuracy, runs[40].accuracy, training.state.best_metric) == ([0, 20, 40], 0, 1, 1)
    assert [pair for pair in logged if pair[1] is not None] == [(step, run.accuracy) for step, run in runs.items()]
    assert vk.checkpoints(tmp_path / "runs").rows["step"].tolist() == [0, 20, 40]

    torch.nn.init.zeros_(network.get_input_embeddings().weight)
    assert training.evaluate()["eval_accuracy"] < 1
    assert steps_in(tmp_path / "runs")[40].accuracy == 1


def test_early_stopping_sees_the_accuracy_wherever_it_stands_in_the_list(base, tmp_path):
    network, processor = parts(base)
    callbacks = [hf.EarlyStoppingCallback(1), vk.callbacks.TrainerValidation(data(), processor=processor, **ASKING)]
    training = trainer(
        network, processor, tmp_path, callbacks, learning_rate=0, eval_steps=1, metric_for_best_model="accuracy"
    )
    assert training.train().global_step == 2


def test_a_resumed_trainer_replaces_its_steps_and_a_new_one_is_refused(base, tmp_path):
    def train(checkpoint=None, steps=4, **options):
        network, processor = parts(base, lora=True)
        callback = vk.callbacks.TrainerValidation(
            data(), processor=processor, out=tmp_path / "runs", **ASKING, **options
        )
        saving = {"max_steps": steps, "eval_steps": 2, "save_steps": 2, "save_strategy": "steps"}
        trainer(network, processor, tmp_path, [callback], **saving).train(resume_from_checkpoint=checkpoint)
        return steps_in(tmp_path / "runs")

    first = train()
    first[4].tags.add([1], "look again")
    again = train(str(tmp_path / "checkpoint-2"), steps=6)
    assert (list(again), again[2].header.id) == ([2, 4, 6], first[2].header.id)
    assert again[4].cost != first[4].cost
    assert again[4].tags.of(1)[0] == ["look again"]
    with pytest.raises(vk.InputError, match="3 steps of an earlier training"):
        train()
    assert list(train(steps=2, overwrite=True)) == [2]
    assert vk.checkpoints(tmp_path / "runs").rows["step"].tolist() == [2]


def train_under(kind, base, folder, out, steps, checkpoint=None, evaluate_first=False):
    """Validate and save every second step. `checkpoint` is a folder of an earlier call, and a step."""
    network, processor = parts(base, lora=True)
    options = {"processor": processor, "out": out, **ASKING}
    if kind == "transformers":
        saving = {"max_steps": steps, "eval_steps": 2, "save_steps": 2, "save_strategy": "steps"}
        training = trainer(network, processor, folder, [vk.callbacks.TrainerValidation(data(), **options)], **saving)
        if evaluate_first:
            training.evaluate()
        training.train(resume_from_checkpoint=checkpoint and f"{checkpoint[0]}/checkpoint-{checkpoint[1]}")
    else:
        saving = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1)
        callbacks = [vk.callbacks.LightningValidation(data(), **options), saving]
        start = checkpoint and checkpoint[0] / f"step={checkpoint[1]}.ckpt"
        lightning_fit(
            network, processor, folder, callbacks, checkpoint=start, limit_train_batches=2, max_epochs=steps // 2
        )
    return {step: run.header.id for step, run in vk.checkpoints(out).runs().items()}


@pytest.mark.parametrize("kind", ["transformers", "lightning"])
def test_a_rollback_leaves_the_curve_and_another_trainings_checkpoint_is_refused(kind, base, tmp_path):
    out = tmp_path / "runs"
    first = train_under(kind, base, tmp_path / "a", out, 6)
    train_under(kind, base, tmp_path / "b", tmp_path / "other runs", 2)
    with pytest.raises(vk.InputError, match="3 steps of an earlier training"):
        train_under(kind, base, tmp_path / "b", out, 4, (tmp_path / "b", 2))
    rolled_back = train_under(kind, base, tmp_path / "c", out, 4, (tmp_path / "a", 2))
    assert [rolled_back.get(step) == first[step] for step in (2, 4)] == [True, False]
    assert list(rolled_back) == [2, 4]
    # Step 6 lies on the way again, and the step 4 that was made after the rollback does not.
    onwards = train_under(kind, base, tmp_path / "d", out, 8, (tmp_path / "a", 6))
    assert (list(onwards), onwards[6]) == ([2, 6, 8], first[6])


def test_an_evaluation_before_training_is_step_0_only_of_a_training_that_starts_there(base, tmp_path):
    out = tmp_path / "runs"
    first = train_under("transformers", base, tmp_path, out, 2, evaluate_first=True)
    resumed = train_under("transformers", base, tmp_path, out, 4, (tmp_path, 2), evaluate_first=True)
    assert (list(resumed), resumed[0], resumed[2]) == ([0, 2, 4], first[0], first[2])
    elsewhere = train_under("transformers", base, tmp_path, tmp_path / "new", 6, (tmp_path, 4), evaluate_first=True)
    assert list(elsewhere) == [6]


def test_a_bfloat16_tower_beside_a_float32_projector_is_validated_under_the_trainers_autocast(base, tmp_path):
    network, processor = parts(base)
    network.model.vision_tower.requires_grad_(False).to(torch.bfloat16)
    callback = vk.callbacks.TrainerValidation(data(), processor=processor, **ASKING)
    trainer(network, processor, tmp_path, [callback], bf16=True, max_steps=2, eval_steps=2).train()
    assert (callback.run.step, callback.run.complete) == (2, True)


def test_mistakes_show_before_any_training(base, tmp_path):
    network, processor = parts(base)
    with pytest.raises(vk.InputError, match="no option batchsize"):
        vk.callbacks.TrainerValidation(data(), batchsize=2)
    training = trainer(network, processor, tmp_path, [vk.callbacks.TrainerValidation(data())])
    with pytest.raises(vk.InputError, match="pass processor="):
        training.train()
    assert training.state.global_step == 0


def test_a_name_that_the_trainer_logs_is_not_replaced(base, tmp_path):
    network, processor = parts(base)
    training = trainer(network, processor, tmp_path, [vk.callbacks.TrainerValidation(data(), processor=processor)])
    training.compute_metrics = lambda _: {"accuracy": 0.5}
    with pytest.raises(vk.InputError, match="already logs eval_accuracy"):
        training.evaluate(ignore_keys=["image_outputs", "cache"])


def test_lightning_learns_the_same_weights_chooses_by_accuracy_and_resumes(base, tmp_path):
    def fit(with_callback=True, **arguments):
        network, processor = parts(base, lora=True)
        network.gradient_checkpointing_enable()
        callback = vk.callbacks.LightningValidation(data(), processor=processor, out=tmp_path / "runs", **ASKING)
        best = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, monitor="val_accuracy", mode="max", save_top_k=-1)
        lightning_fit(network, processor, tmp_path, [best, callback] if with_callback else [], **arguments)
        return network, best

    network, best = fit()
    assert_same_weights(network, fit(with_callback=False)[0])
    runs = steps_in(tmp_path / "runs")
    assert (list(runs), runs[40].accuracy, best.best_model_score) == ([20, 40], 1, 1)
    runs[40].tags.add([1], "look again")
    fit(checkpoint=tmp_path / "epoch=0-step=20.ckpt")
    again = steps_in(tmp_path / "runs")
    assert [again[step].header.id == runs[step].header.id for step in again] == [True, False]
    assert again[40].tags.of(1)[0] == ["look again"]


def test_a_classic_lightning_module_without_a_validation_loop_is_validated_after_each_epoch(sample, tmp_path):
    few = sample.sample(40)
    words, answers = len(few.encoding.words), len(few.encoding.answers)

    class Bag(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.bag = torch.nn.EmbeddingBag(words + 1, answers)

        def forward(self, tokens):
            return self.bag(tokens)

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self(batch[0]), batch[1], ignore_index=-1)

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), 1)

    examples = list(
        zip(torch.as_tensor(few.encoding.tokens).long(), torch.as_tensor(few.encoding.labels).long(), strict=True)
    )
    stopping = lightning.pytorch.callbacks.EarlyStopping(
        "val_accuracy", mode="max", stopping_threshold=0.5, patience=99
    )
    callback = vk.callbacks.LightningValidation(few, inputs="tokens", out=tmp_path / "runs")
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    fitting = lightning.Trainer(callbacks=[stopping, callback], max_epochs=30, **quiet)
    fitting.fit(Bag(), torch.utils.data.DataLoader(examples, 10))
    runs = steps_in(tmp_path / "runs")
    assert list(runs) == list(range(4, fitting.global_step + 1, 4))
    assert fitting.global_step < 120
    assert runs[fitting.global_step].accuracy == pytest.approx(fitting.callback_metrics["val_accuracy"].item())


@pytest.mark.hub
@pytest.mark.parametrize("kind", ["transformers", "lightning"])
def test_two_ranks_share_the_questions_and_agree(kind, tmp_path):
    tiny.save_llava(tmp_path / "base")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    launch += ["--master-port", str(free_port()), "-m", "tests.training.fine_tuning", kind, str(tmp_path)]
    finished = subprocess.run(launch, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stderr[-3000:]
    seen = [json.loads((tmp_path / f"rank-{rank}.json").read_text()) for rank in range(2)]
    assert seen == [{"accuracy": 1, "questions": 6, "step": 40}] * 2
    assert steps_in(tmp_path / "runs")[40].complete


def test_neither_library_is_imported_before_its_callback_is():
    script = "import sys, vqakit as vk; vk.callbacks; assert not {'transformers', 'lightning'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_vk_train_gives_the_same_history(sample, tmp_path):
    few = sample.sample(60)
    fit = vk.train("blind", few, few, epochs=3, width=8, seed=4, out=tmp_path / "blind")
    for history in (vk.checkpoints(tmp_path / "blind"), vk.checkpoints(fit.runs)):
        assert history.rows["step"].tolist() == [1, 2, 3]
        assert history.rows["value"].tolist() == pytest.approx(fit.history["val_accuracy"].tolist())
    assert (fit.run.seed, fit.run.step, fit.run.accuracy) == (4, None, fit.history["val_accuracy"].max())
    assert vk.validate(vk.load_model(tmp_path / "blind"), few).accuracy == fit.run.accuracy
