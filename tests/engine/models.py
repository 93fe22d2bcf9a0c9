"""Models for the engine's tests. Subprocesses import them too."""

import os
import time

import torch

import vqakit as vk


class Reader(torch.nn.Module):
    """Reads the image's number from its features, but never says 3."""

    answers = ("0", "1", "2", "4", "5", "6")

    def __init__(self, sharpness=1.0):
        super().__init__()
        self.sharpness = torch.nn.Parameter(torch.tensor(sharpness))
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, batch):
        time.sleep(float(os.environ.get("READER_SECONDS", 0)))
        if os.environ.get("READER_DIES_ON_RANK", "none") == os.environ.get("RANK") and 110 in batch.question_ids:
            time.sleep(2)
            os._exit(1)
        features = self.dropout(batch.features)
        logits = -self.sharpness * (features[:, :1] - torch.tensor([0, 1, 2, 4, 5, 6])).abs()
        ids = torch.tensor(batch.question_ids).float()
        return vk.Prediction(
            logits=logits, descriptor=ids[:, None].expand(-1, 4), attention=ids.view(-1, 1, 1).expand(-1, 2, 2)
        )


class Failing(Reader):
    """Raises `error` at its call number `at`."""

    name = "tests.engine.models.Reader"

    def __init__(self, at, error):
        super().__init__()
        self.at, self.error, self.calls = at, error, 0

    def forward(self, batch):
        self.calls += 1
        if self.calls == self.at:
            raise self.error
        return super().forward(batch)
