"""Pure models: arrays and keys in, arrays out. These names are all that a model may rely on."""

from pktjax.features.attempts import Attempts, Evidence, Sizes, pack_attempts
from pktjax.models.akt import AKT
from pktjax.models.code2vec import attention_weights
from pktjax.models.contract import Model
from pktjax.models.dkt import DKT, ECKT, CodeDKT, ECKTCode
from pktjax.models.dkt_plus import DKTPlus
from pktjax.models.dkvmn import DKVMN
from pktjax.models.dropout import Dropout, drop
from pktjax.models.evidence import EvidenceKT
from pktjax.models.kernels.attention import attend
from pktjax.models.kernels.rows import map_rows, mean_of_rows, read_rows
from pktjax.models.layers import Layer
from pktjax.models.qikt import QIKT
from pktjax.models.rekt import ReKT
from pktjax.models.sakt import SAKT
from pktjax.models.sequence import Sequence, per_sequence

# isort: split
from pktjax.models.simplekt import SimpleKT  # imports the names above

__all__ = [
    "AKT",
    "DKT",
    "DKVMN",
    "ECKT",
    "QIKT",
    "SAKT",
    "Attempts",
    "CodeDKT",
    "DKTPlus",
    "Dropout",
    "ECKTCode",
    "Evidence",
    "EvidenceKT",
    "Layer",
    "Model",
    "ReKT",
    "Sequence",
    "SimpleKT",
    "Sizes",
    "attend",
    "attention_weights",
    "drop",
    "map_rows",
    "mean_of_rows",
    "pack_attempts",
    "per_sequence",
    "read_rows",
]
