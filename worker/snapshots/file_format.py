"""Encode and decode snapshots and exported model files. Both have this layout:

"SMSFILTER\\n" | format version (2 bytes, big-endian) | SHA-256 of the rest | zstd(body)

The body starts with the model's table of parameters, as little-endian float32, row by row. The rest
of the `Snapshot` follows as MessagePack.
"""

import hashlib

import msgspec
import zstandard
from msgspec.structs import replace

from smsfilter.config.errors import NewerFormatError
from smsfilter.store.learning.lessons import SharedSettings
from smsfilter.store.learning.snapshots import CorruptSnapshotError
from smsfilter.worker.campaigns.likeness import Reference, check_reference
from smsfilter.worker.campaigns.reports import ReportsState
from smsfilter.worker.learning.lineage import Lineage
from smsfilter.worker.metrics.window import Graded
from smsfilter.worker.model.model import ModelState, check_state
from smsfilter.worker.model.stages.parameters import TABLE_BYTES

# Files of earlier format versions can still be loaded. They differ as follows.
# Before version 4, the model had features for a number's first digits and for a link's whole path.
# The weights of those features stay in a loaded model and fade away, since new texts lack them. An
# old lesson is still unlearned with its old features, so that exactly what it added is removed.
# Version 2 lacks the fields `reference`, `ham_scores` and `reports`. Version 1 also lacks the
# shared settings, and the record of which lessons a rebuild kept.
FORMAT_VERSION = 4
_MAGIC = b"SMSFILTER\n"
_CHECKSUM_AT = len(_MAGIC) + 2
_BODY_AT = _CHECKSUM_AT + 32
MAX_BYTES = 2**31


class Snapshot(msgspec.Struct):
    """A worker's model, rolling figures and related state at one log position, as plain data."""

    model: ModelState
    lineage: Lineage = Lineage()
    position: int = 0
    # `reference` describes the newest spam lessons, against which a text's familiarity is ranked.
    # If `reference` is None, it is rebuilt from the lessons in the model's replay memory.
    reference: Reference | None = None
    # `ham_scores` holds the message key and score of recent ham, for the budget for blocked ham.
    ham_scores: list[tuple[int, float]] = []
    # `window`, `audits`, `errors`, `settings` and `reports` describe the namespace and not the
    # model, so an exported model omits them.
    window: list[Graded] = []
    audits: list[Graded] = []
    errors: bytes = b""
    settings: SharedSettings | None = None
    reports: ReportsState | None = None
    # `raised_scores` also holds the message key and score of recent ham, but each score includes
    # the increase for a suspicious source or targets: see `campaigns/suspicion.py`.
    raised_scores: list[tuple[int, float]] | None = None

    def for_export(self) -> "Snapshot":
        kept = self.model, self.lineage, self.position, self.reference, self.ham_scores
        return Snapshot(*kept, raised_scores=self.raised_scores)


def encode(stored: Snapshot) -> bytes:
    """Return a snapshot as the bytes of a model file."""
    # Compress the model's large table directly, and not as part of the MessagePack. Copying the
    # table would cost memory and hold the GIL.
    table, model = stored.model.table, replace(stored.model, table=memoryview(b""))
    rest = msgspec.msgpack.encode(replace(stored, model=model))
    compressor = zstandard.ZstdCompressor(level=1).compressobj(size=len(table) + len(rest))
    body = b"".join([compressor.compress(table), compressor.compress(rest), compressor.flush()])
    return b"".join((_MAGIC, FORMAT_VERSION.to_bytes(2), hashlib.sha256(body).digest(), body))


def decode(data: bytes, name: str) -> Snapshot:
    if not data.startswith(_MAGIC):
        raise CorruptSnapshotError(f"{name} is not an smsfilter model")
    version = int.from_bytes(data[len(_MAGIC) : _CHECKSUM_AT])
    if version > FORMAT_VERSION:
        raise NewerFormatError(f"{name} has format version {version}")
    body = memoryview(data)[_BODY_AT:]
    if version < 1 or hashlib.sha256(body).digest() != data[_CHECKSUM_AT:_BODY_AT]:
        raise CorruptSnapshotError(f"{name} is truncated or corrupt: its checksum does not match")
    try:
        if zstandard.frame_content_size(body) > MAX_BYTES:
            raise ValueError("it is too large")
        content = memoryview(zstandard.decompress(body))
        stored = msgspec.msgpack.decode(content[TABLE_BYTES:], type=Snapshot)
        stored.model.table = content[:TABLE_BYTES]
        check_state(stored.model)
        if stored.reference:
            check_reference(stored.reference)
    except (zstandard.ZstdError, msgspec.DecodeError, ValueError) as error:
        raise CorruptSnapshotError(f"{name} is corrupt: {error}") from None
    return stored
