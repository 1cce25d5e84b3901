"""List campaigns, and rule on them. The CLI, the HTTP API and the client all do so here."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace

from smsfilter.producer.policy import Editor
from smsfilter.producer.sender import Sender
from smsfilter.store import campaigns as stored
from smsfilter.store.campaigns import Campaign
from smsfilter.store.message import Label, Message
from smsfilter.store.policy.senders import canonical
from smsfilter.store.policy.stored import read_policy, read_rulings
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.records import read_records


class NoSuchCampaignError(BadPolicyError, LookupError):
    """No campaign has this id."""

    def __init__(self) -> None:
        super().__init__("no campaign has this id; `smsfilter campaigns list` shows the ids")


class CampaignEditor(Editor):
    """The campaigns. Once a ruling has returned, it decides every member that is sent."""

    def list(self) -> Sequence[Campaign]:
        """Return them all: the suspicious ones first, and then the busiest."""
        with self._store.plain_errors():
            return stored.read_campaigns(self._store)

    def show(self, id: str) -> Campaign:
        with self._store.plain_errors():
            for campaign in stored.read_campaigns(self._store, [id] * id.isascii()):
                return campaign
        raise NoSuchCampaignError

    def label(self, id: str, label: Label | Literal["undo"], *, by: str | None = None) -> Campaign:
        """Rule on a campaign, and teach the model its example. `undo` takes back both."""
        if label not in ("spam", "ham", "undo"):
            raise BadPolicyError("a ruling must be spam, ham or undo")
        store = self._store
        with store.plain_errors():
            basis = stored.read_basis(store, id) if id.isascii() else None
            if not basis:
                raise NoSuchCampaignError
            [old], [record] = (
                read_rulings(store, [id]),
                read_records(store, [basis.example_id or ""]),
            )
            region = read_policy(store).terms(record.customer if record else None).region
        example = Message(label=label)
        if record and record.text:
            example.sender = canonical(record.sender or "", region)
            if record.label != label or (old and old.message == basis.example_id):
                example.id = basis.example_id  # Otherwise an undo would take its own label too.
        if label == "undo":
            new = None
        elif old and old.label == label and old.covers(basis.contacts):
            new = old
        else:
            new = stored.after_ruling(old, id, basis, example, basis.contacts)
            if record and new.message:
                is_taught = old and old.message == new.message
                new = replace(new, replaced=old.replaced if old and is_taught else record.label)
        start = partial(stored.write_ruling, store, id, old, new, self._change(by).by, teaches=True)
        Sender(store).confirmed(start, self._timeout_s)
        return self.show(id)
