"""Replay the messages that the demo was taught, so that its console shows live traffic."""

import random
import socket
from threading import Event, Thread

from smsfilter.cli.demo.phishing import bank_alert, phishing_copy
from smsfilter.cli.output import say
from smsfilter.config.network import HostAndPort
from smsfilter.producer import Client, Message, SmsFilterError
from smsfilter.store.messages.entries import Entry
from smsfilter.store.server.connection import Store
from smsfilter.web.app import run_server

_PAUSE_S, _LABELLED_SHARE, _BANK_SHARE = 0.2, 0.7, 0.2


def serve_live(store: Store, listener: socket.socket, entries: list[Entry]) -> None:
    say(
        f"The console is at http://{HostAndPort.of(listener)}, on replayed traffic. "
        "Ctrl-C ends the demo.",
        "bold",
    )
    done = Event()
    traffic = Thread(target=_replay, args=(Client(settings=store.settings), entries, done))
    traffic.start()
    try:
        run_server(store, listener)
    finally:
        done.set()
        traffic.join()


def _replay(client: Client, entries: list[Entry], done: Event) -> None:
    rng = random.Random(0)
    while not done.wait(_PAUSE_S):
        entry = rng.choice(entries)
        # Cut the text short at a random word. A partial text is harder to score, so the console's
        # review page gets some uncertain messages to ask about.
        words = (entry.text or "").split(" ")
        text = " ".join(words[: rng.randint((len(words) + 1) // 2, len(words))]) or " "
        label = entry.label if rng.random() < _LABELLED_SHARE else None
        messages = [Message(text, label=label)]
        if rng.random() < _BANK_SHARE:
            messages.append(rng.choice([bank_alert, bank_alert, phishing_copy])(rng))
        try:
            client.send_many(messages)
        except SmsFilterError:
            # If sending fails, stop replaying silently. The web console shows what is wrong.
            return
