"""A model that never sees the image."""

from torch import nn

from vqakit.models.batch import Batch, Prediction
from vqakit.models.builtin.base import BuiltinModel, Configuration


class Blind(BuiltinModel):
    """Answers from the question alone, which shows how far the data set's priors carry."""

    kind, default_width, looks = "blind", 128, False

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        self.hidden = nn.Sequential(nn.Linear(configuration.width, configuration.width), nn.ReLU(), nn.Dropout(0.1))
        self.classify = nn.Linear(configuration.width, len(configuration.answers))

    def forward(self, batch: Batch) -> Prediction:
        descriptor = self.hidden(self.question(batch.tokens))
        return Prediction(logits=self.classify(descriptor), descriptor=descriptor)
