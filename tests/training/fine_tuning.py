"""A tiny LLaVA that learns to name a picture's colour, under either trainer. Run as a script for two ranks."""

import json
import sys
from pathlib import Path

import pandas as pd
import peft
import torch
import transformers as hf
from PIL import Image

import vqakit as vk

COLOURS = {"r": "red", "g": "lime", "b": "blue"}
EXAMPLES = [(Image.new("RGB", (32, 32), colour), answer) for answer, colour in COLOURS.items()] * 2
ASKING = {"prompt": "{question}", "max_new_tokens": 3}


def data():
    images, answers = zip(*EXAMPLES, strict=True)
    return vk.load(pd.DataFrame({"question": "?", "image": [image.copy() for image in images], "answer": answers}))


def parts(folder, *, lora=False):
    """The network, with dropout so that the random state matters, and its processor."""
    network = hf.AutoModelForImageTextToText.from_pretrained(folder)
    for layer in network.model.language_model.layers:
        layer.self_attn.attention_dropout = 0.05
    torch.manual_seed(0)
    if lora:
        targets = ["q_proj", "v_proj", "o_proj", "down_proj", "linear_2", "lm_head"]
        network = peft.get_peft_model(network, peft.LoraConfig(r=16, lora_alpha=32, target_modules=targets))
    return network, hf.AutoProcessor.from_pretrained(folder)


def encoded(processor):
    examples = []
    for image, answer in EXAMPLES:
        text = f"<s>user:<image> ?<end_of_utterance>\nassistant: {answer}<end_of_utterance>"
        inputs = {name: value[0] for name, value in processor(text=text, images=image, return_tensors="pt").items()}
        inputs["labels"] = inputs["input_ids"].clone()
        inputs["labels"][:-3] = -100
        examples.append(inputs)
    return examples


def trainer(network, processor, folder, callbacks, **arguments):
    settings = {"max_steps": 40, "eval_steps": 20, "save_strategy": "no", "per_device_train_batch_size": 6}
    settings |= {
        "learning_rate": 0.01,
        "eval_strategy": "steps",
        "report_to": [],
        "disable_tqdm": True,
        "use_cpu": True,
    }
    settings |= {"remove_unused_columns": False, "label_names": ["labels"]}
    examples = encoded(processor)
    return hf.Trainer(
        network,
        hf.TrainingArguments(str(folder), **settings | arguments),
        train_dataset=examples,
        eval_dataset=examples[:2],
        data_collator=hf.default_data_collator,
        callbacks=callbacks,
    )


def lightning_fit(network, processor, folder, callbacks, *, validates=True, checkpoint=None, **arguments):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network.train()

        def training_step(self, batch):
            return self.network(**batch).loss

        def validation_step(self, batch):
            self.log("val_loss", self.network(**batch).loss, sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.AdamW([weight for weight in self.parameters() if weight.requires_grad], 0.01)

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu", "logger": False}
    quiet["enable_checkpointing"] = any(isinstance(each, lightning.pytorch.callbacks.Checkpoint) for each in callbacks)
    fitting = lightning.Trainer(default_root_dir=folder, callbacks=callbacks, **quiet | {"max_epochs": 2} | arguments)
    train, val = (torch.utils.data.DataLoader(encoded(processor) * times, 6) for times in (20, 1))
    fitting.fit(Module(), train, val if validates else None, ckpt_path=checkpoint)
    return fitting


if __name__ == "__main__":
    kind, folder = sys.argv[1], Path(sys.argv[2])
    network, processor = parts(folder / "base", lora=True)
    options = {"processor": processor, "out": folder / "runs", "batch_size": 2, **ASKING}
    if kind == "transformers":
        callback = vk.callbacks.TrainerValidation(data(), **options)
        trainer(network, processor, folder, [callback], ddp_backend="gloo").train()
    else:
        callback = vk.callbacks.LightningValidation(data(), **options)
        strategy = "ddp_find_unused_parameters_true"
        lightning_fit(network, processor, folder, [callback], devices=2, strategy=strategy, max_epochs=4)
    seen = {"accuracy": callback.run.accuracy, "questions": len(callback.run), "step": callback.run.step}
    (folder / f"rank-{torch.distributed.get_rank()}.json").write_text(json.dumps(seen))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
