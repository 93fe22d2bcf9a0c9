"""The models that `vk.train` makes by name."""

from vqakit.models.builtin.base import BuiltinModel
from vqakit.models.builtin.networks import LSTMCNN, Blind, FiLMModel, StackedAttention

KINDS: dict[str, type[BuiltinModel]] = {kind.kind: kind for kind in (FiLMModel, Blind, StackedAttention, LSTMCNN)}
