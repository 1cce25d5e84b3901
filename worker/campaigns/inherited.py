"""Long-running templates from 0.2.0, which kept their senders and hosts only as hashes.

Each such template is kept as a placeholder variant in its campaign, until a message with a matching
sender and targets takes over its history.
"""

from zlib import crc32

import numpy as np

from smsfilter.worker.model.stages.features import mix

PLACEHOLDER = "(a sender from before the upgrade, "
_HOST_BITS = 30


def placeholder_name(sender_hash: int) -> str:
    return f"{PLACEHOLDER}{sender_hash:08x})"


def placeholder_for(sender: str) -> str:
    """Return the name that a placeholder for this canonical sender has."""
    return placeholder_name(crc32(sender.encode()))


def old_hash_of(hosts: tuple[str, ...]) -> int:
    """Return the hash that 0.2.0 kept of a text's link hosts."""
    total = 0
    for host in hosts:
        hashed = 0
        for character in host:
            with np.errstate(over="ignore"):
                hashed = int(mix(hashed % 2**64, ord(character) | 0x20))
        total += hashed
    return total % (1 << _HOST_BITS)
