"""The protocols that belong to no one benchmark. A new one is a file here and a line below."""

from vqakit.scoring.protocol import Protocol
from vqakit.scoring.protocols.anls import Anls
from vqakit.scoring.protocols.consensus import CONSENSUS_RULES
from vqakit.scoring.protocols.exact import Exact
from vqakit.scoring.protocols.relaxed import Relaxed

GENERAL_PROTOCOLS: tuple[Protocol, ...] = (
    *CONSENSUS_RULES,
    Exact(),
    Anls(),
    Relaxed(),
)
