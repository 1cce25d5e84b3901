"""Measure a worker's peak memory during a burst of texts that are close to the 16 KiB limit.

    python benchmarks/long_texts.py [COMMAND]

The script also measures how long an ordinary message waits behind the burst. To measure another
installation, give its `smsfilter` as COMMAND.
"""

import sys
import time

import corpora
import trials
from rig import peak_mb, warm_rig
from servers import SMSFILTER

from smsfilter.producer import Message

BURST, LENGTH = 3000, 15_000

if __name__ == "__main__":
    words = " ".join(trials.texts(corpora.load(corpora.SMS))).encode("ascii", "ignore").decode()
    texts = [words[100 * n : 100 * n + LENGTH] for n in range(BURST)]
    for label in (None, "ham"):
        with warm_rig(sys.argv[1:] or SMSFILTER) as rig:
            rig.client.send_many(Message(text, label=label) for text in texts)
            started_at = time.monotonic()
            rig.client.classify("See you at six", timeout=600)
            waited_s, peak = time.monotonic() - started_at, peak_mb(rig.worker.process)
            print(f"label {label}: waited {waited_s:.1f} s, worker's peak {peak:.0f} MB")
