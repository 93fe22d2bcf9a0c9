"""The models that `vk.train` makes by name."""

from vqakit.models.builtin.base import BuiltinModel
from vqakit.models.builtin.blind import Blind
from vqakit.models.builtin.film import FiLMModel
from vqakit.models.builtin.lstm_cnn import LSTMCNN
from vqakit.models.builtin.stacked_attention import StackedAttention

KINDS: dict[str, type[BuiltinModel]] = {kind.kind: kind for kind in (FiLMModel, Blind, StackedAttention, LSTMCNN)}
