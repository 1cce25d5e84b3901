import os
import pty
import subprocess
import termios
import time

from servers import SMSFILTER, environment
from support import SAMPLE

from smsfilter.producer import Message


def test_one_key_labels_a_message_and_another_undoes_it(site):
    site.client.send_many(Message(SAMPLE[n][0], f"m{n}") for n in range(3))
    site.drain()
    ours, theirs = pty.openpty()
    env = environment(redis_url=site.url)
    with subprocess.Popen(
        [*SMSFILTER, "review"], env=env, stdin=theirs, stdout=theirs, stderr=theirs
    ) as review:
        for key in "suhnh":
            screen = b""
            while b"[q]uit" not in screen:
                screen += os.read(ours, 1000)
            while termios.tcgetattr(ours)[3] & termios.ICANON:  # It drops keys typed ahead.
                time.sleep(0.01)
            os.write(ours, key.encode())
    os.close(ours)
    os.close(theirs)

    site.drain()
    assert review.returncode == 0
    assert sorted(site.record(f"m{n}").get("label", "") for n in range(3)) == ["", "ham", "ham"]
    assert (site.metrics().spam_lessons, site.metrics().ham_lessons) == (0, 2)


def test_it_needs_a_terminal(site):
    assert "terminal" in site.run("review", status=1).stderr
