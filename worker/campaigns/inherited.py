"""Carry over the established templates that version 0.2.0 of smsfilter stored.

That version kept only hashes of a template's sender and link hosts. So each such template is kept
as a placeholder variant in its campaign. When a message with a matching sender and targets arrives,
that message's variant takes over the placeholder's counts and labels.
"""

from zlib import crc32

import numpy as np

from smsfilter.worker.model.stages.features import mix

PLACEHOLDER = "(a sender from before the upgrade, "
_HOST_BITS = 30


def placeholder_name(sender_hash: int) -> str:
    return f"{PLACEHOLDER}{sender_hash:08x})"


def placeholder_for(sender: str) -> str:
    """Return the stand-in name under which a sender's templates from version 0.2.0 are kept.

    That version of smsfilter stored only a hash of the sender, so the stand-in name is made from
    that hash. `sender` must be normalised by `canonical`.
    """
    return placeholder_name(crc32(sender.encode()))


def old_hash_of(hosts: tuple[str, ...]) -> int:
    """Return the hash of a text's link hosts, as version 0.2.0 of smsfilter computed it."""
    total = 0
    for host in hosts:
        hashed = 0
        for character in host:
            with np.errstate(over="ignore"):
                hashed = int(mix(hashed % 2**64, ord(character) | 0x20))
        total += hashed
    return total % (1 << _HOST_BITS)
