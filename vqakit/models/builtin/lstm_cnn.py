"""The LSTM-plus-CNN baseline of the first VQA paper (Antol et al., 2015)."""

from torch import nn

from vqakit.models.batch import Batch, Prediction
from vqakit.models.builtin.base import BuiltinModel, Configuration


class LSTMCNN(BuiltinModel):
    """Multiplies the projected question by the projected image vector. Grids and regions are averaged first."""

    kind, default_width = "lstm-cnn", 512

    def __init__(self, configuration: Configuration) -> None:
        super().__init__(configuration)
        width = configuration.width
        self.project_image = nn.Sequential(nn.Dropout(0.5), nn.Linear(self.intake.channels, width), nn.Tanh())
        self.project_question = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, width), nn.Tanh())
        self.classify = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, len(configuration.answers)))
        # Near 1, the image side passes the question on, so the product has a gradient from the first step.
        nn.init.ones_(self.project_image.get_parameter("1.bias"))

    def forward(self, batch: Batch) -> Prediction:
        places, mask = self.intake(batch), self.intake.mask(batch)
        means = places.mean(dim=1) if mask is None else (places * mask[..., None]).sum(dim=1) / mask.sum(dim=1)[:, None]
        images = self.project_image(means)
        descriptor = images[batch.image_index] * self.project_question(self.question(batch.tokens))
        return Prediction(logits=self.classify(descriptor), descriptor=descriptor)
