"""The one place in the engine that asks what kind of model it has."""

from vqakit.data.dataset import Dataset
from vqakit.engine.asker import Asker
from vqakit.engine.batch_asker import BatchAsker
from vqakit.engine.chat_asker import ChatAsker
from vqakit.engine.options import Asking
from vqakit.models.batch import Model
from vqakit.models.chat_model import ChatModel
from vqakit.scoring.references import References


def asker_for(model: Model, data: Dataset, references: References, how: Asking) -> Asker:
    if isinstance(model, ChatModel):
        return ChatAsker(model, data, references, how)
    return BatchAsker(model, data, references, how)
