"""The protocols that need nothing of a benchmark's files. A new one is a file here and a line below."""

from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols.consensus import CONSENSUS_RULES, VIZWIZ
from vqakit.scoring.protocols.normalised import Choice, Normalised, YesNo
from vqakit.scoring.protocols.shapes import FOR_SHAPE
from vqakit.scoring.protocols.text import TOKEN_F1, TOKEN_RECALL, Anls, Exact, Gqa, Relaxed

NORMALISED, CHOICE, YES_NO = Normalised(), Choice(), YesNo()
EXACT, ANLS, RELAXED, GQA = Exact(), Anls(), Relaxed(), Gqa()
# A run is compared with each of these that suits its data.
COMMON_PROTOCOLS: tuple[Protocol, ...] = (*CONSENSUS_RULES, EXACT, NORMALISED, CHOICE, YES_NO)
GENERAL_PROTOCOLS: tuple[Protocol, ...] = (
    *COMMON_PROTOCOLS,
    *(VIZWIZ, GQA, ANLS, RELAXED, TOKEN_F1, TOKEN_RECALL),
    *FOR_SHAPE.values(),
)
