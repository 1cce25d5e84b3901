"""Show customers and dismiss their notices, for the CLI, HTTP, the console and the clients."""

from collections.abc import Collection, Sequence
from functools import partial

from msgspec import Struct

from smsfilter.producer.policy import Editor
from smsfilter.producer.sender import Sender
from smsfilter.store.campaigns import traffic_now_ms
from smsfilter.store.connection import Store
from smsfilter.store.customers import stored
from smsfilter.store.customers.activity import Activity, Counts, commonest, total_of
from smsfilter.store.customers.customer import Customer
from smsfilter.store.customers.notices import Notice, NoticeKind, shown_share
from smsfilter.store.policy.rules import Rule, identified
from smsfilter.store.policy.stored import now_ms, read_rules
from smsfilter.store.policy.terms import BadPolicyError

NAMED_IN_A_SUMMARY = 5  # Of the customers that need attention.
_NAMES_SHOWN = 10


class NoSuchCustomerError(BadPolicyError, LookupError):
    """No message of this customer has been counted."""

    def __init__(self) -> None:
        super().__init__("no customer has this name; `smsfilter customers list` shows the names")


class ShownHour(Struct):
    """One hour of a customer's messages, with the commonest senders, targets and countries."""

    messages: float
    blocked_share: float | None  # With what only the mode kept from being blocked. None if empty.
    senders: dict[str, float]
    targets: dict[str, float]
    countries: dict[str, float]

    def in_short(self) -> str:
        """Name the commonest sender, target and country."""
        lists = {"from": self.senders, "leading to": self.targets, "into": self.countries}
        return ", ".join(
            f"{words} {next(iter(names))}" + " and others" * (len(names) > 1)
            for words, names in lists.items()
            if names
        )


class ShownNotice(Struct):
    """One reason why a customer needs attention, or did until someone dismissed it."""

    id: str
    kind: NoticeKind
    subject: str | None  # The target or the country.
    why: str
    since: int  # Unix ms, by `sent_at`.
    last_seen: int
    is_dismissed: bool


class ShownCustomer(Struct):
    """A customer's last hour, beside what is usual for it."""

    name: str
    needs_attention: bool
    is_suspended: bool  # A `block customer` rule is in force for it.
    first_seen: int  # Unix ms, by `sent_at`.
    last_seen: int
    last_hour: ShownHour
    usual_hour: ShownHour
    notices: list[ShownNotice]  # Of the last day, those that are not dismissed first.


class CustomerPage(Struct):
    """Some customers, and how many there are on all of the pages."""

    total: int
    customers: Sequence[ShownCustomer]


class CustomerEditor(Editor):
    """The customers that have sent messages."""

    def page(self, *, search: str = "", offset: int = 0, limit: int | None = None) -> CustomerPage:
        """Return some of the customers whose names contain `search`, in the order of `list`."""
        with self._store.plain_errors():
            now, wanted = traffic_now_ms(self._store), search.strip().casefold()
            found = [
                one for one in stored.all_customers(self._store) if wanted in one.name.casefold()
            ]
        found.sort(key=lambda one: _order(one, now))
        return CustomerPage(len(found), self._shown(found[offset:][:limit]))

    def list(self) -> Sequence[ShownCustomer]:
        """Return the customers: those that need attention first, and then the busiest."""
        return self.page().customers

    def show(self, name: str) -> ShownCustomer:
        """Return one customer."""
        # Text that is not valid UTF-8 is no customer's name, and could not be sent to Redis.
        with self._store.plain_errors():
            found = stored.read_customers(self._store, [name.encode(errors="replace").decode()])
        if not found:
            raise NoSuchCustomerError
        return self._shown(found)[0]

    def dismiss(
        self,
        name: str,
        ids: Collection[str] | None = None,
        *,
        dry_run: bool = False,
        by: str | None = None,
    ) -> Sequence[ShownNotice]:
        """Dismiss a customer's notices, or only those with these ids, and return them as they were.

        A dismissed notice stays so while its cause goes on, unless that grows tenfold.
        """
        store, author = self._store, self._change(by).by
        notices = [one for one in self.show(name).notices if not one.is_dismissed]
        notices = [one for one in notices if ids is None or one.id in ids]
        line = f"dismissed for customer {name}: {' '.join(one.why for one in notices)}"

        def mark_dismissed(customer: Customer) -> None:
            for notice in customer.notices:
                notice.is_dismissed |= any(notice.id == one.id for one in notices)

        is_done = dry_run or not notices
        while not is_done:  # A worker may write the customer between the read and the swap.
            with store.plain_errors():
                swaps = stored.changed(store, [name], mark_dismissed)
            swap = partial(stored.swap_customers.start, store, swaps=swaps, history=(author, line))
            is_done = not Sender(store).confirmed(swap, self._timeout_s)
        return notices

    def _shown(self, customers: Sequence[Customer]) -> Sequence[ShownCustomer]:
        store = self._store
        suspensions = [identified(Rule("", "block", "customer", one.name)).id for one in customers]
        with store.plain_errors():
            rules, now, traffic_now = (
                read_rules(store, suspensions),
                now_ms(store),
                traffic_now_ms(store),
            )
        return [
            _shown(customer, traffic_now, is_suspended=bool(rule and rule.is_in_force(now)))
            for customer, rule in zip(customers, rules, strict=True)
        ]


def shown_notice(notice: Notice) -> ShownNotice:
    times = notice.since, notice.last_seen
    return ShownNotice(
        notice.id, notice.kind, notice.subject, notice.describe(), *times, notice.is_dismissed
    )


def needing_attention(store: Store, most: int) -> dict[str, list[ShownNotice]]:
    """Return the notices that wait for a person, for up to `most` customers, the newest first."""
    found = stored.open_notices(store, most)
    return {name: [*map(shown_notice, notices)] for name, notices in found.items()}


def attention_lines(store: Store, total: int) -> list[str]:
    """Say why each of the first few customers needs attention. `total` is how many do."""
    found = needing_attention(store, NAMED_IN_A_SUMMARY) if total else {}
    lines = [f"Customer {name} needs attention. {summary(own)}" for name, own in found.items()]
    more = f"{total - len(found):,} more customers need attention: see `smsfilter customers list`."
    return lines + [more] * (total > len(found))


def summary(notices: Sequence[ShownNotice]) -> str:
    """Return the sentences of a customer's first two notices, and say if there are more."""
    more = len(notices) - 2
    return " ".join([one.why for one in notices[:2]] + [f"And {more} more."] * (more > 0))


def _order(customer: Customer, now_ms: int) -> tuple[int, float, int]:
    noticed_at = max((one.last_seen for one in customer.open_notices(now_ms)), default=0)
    sent = sum(one.messages + one.suspended for one in customer.periods_of_last_hour(now_ms))
    return -noticed_at, -sent, -customer.last_seen


def _shown(customer: Customer, now_ms: int, *, is_suspended: bool) -> ShownCustomer:
    return ShownCustomer(
        customer.name,
        bool(customer.open_notices(now_ms)),
        is_suspended,
        customer.first_seen,
        customer.last_seen,
        _shown_hour(total_of(customer.periods_of_last_hour(now_ms))),
        _shown_hour(customer.usual_hour()),
        [*map(shown_notice, customer.recent_notices(now_ms))],
    )


def _shown_hour(activity: Activity) -> ShownHour:
    def rounded(counts: Counts) -> Counts:
        return {name: round(count, 2) for name, count in commonest(counts, _NAMES_SHOWN).items()}

    messages = activity.messages + activity.suspended
    share = round((activity.blocked + activity.suspended) / messages, 4) if messages else None
    lists = activity.senders, activity.targets, activity.countries
    return ShownHour(round(messages, 2), share, *map(rounded, lists))


def side_by_side(customer: ShownCustomer) -> dict[str, list[tuple[str, str, str]]]:
    """Return tables by their titles. A row has a name, its last hour and its usual hour."""
    now, usual = customer.last_hour, customer.usual_hour
    tables = {
        "Volume": [
            ("Messages", shown_count(now.messages), shown_count(usual.messages)),
            ("Blocked share", shown_share(now.blocked_share), shown_share(usual.blocked_share)),
        ]
    }
    for title in ("Senders", "Targets", "Countries"):
        counts, usual_counts = (getattr(hour, title.lower()) for hour in (now, usual))
        tables[title] = [
            (name, shown_count(counts.get(name, 0)), shown_count(usual_counts.get(name, 0)))
            for name in counts | usual_counts
        ]
    return {title: rows for title, rows in tables.items() if rows}


def shown_count(count: float) -> str:
    """Return a number of messages. An average keeps its decimals only while it is small.

    >>> shown_count(1234.5), shown_count(2.0), shown_count(0.25)
    ('1,234', '2', '0.25')
    """
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
