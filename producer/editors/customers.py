"""Show customers and dismiss their notices, for the CLI, HTTP, the console and the clients."""

from collections.abc import Collection, Sequence
from functools import partial

from msgspec import Struct

from smsfilter.config.terminal import shown_time
from smsfilter.producer.editors.policy import Editor
from smsfilter.producer.sending.input_writer import InputWriter
from smsfilter.store.customers import stored
from smsfilter.store.customers.activity import Activity, Counts, commonest, total_of
from smsfilter.store.customers.customer import Customer
from smsfilter.store.customers.notices import NoticeKind, shown_share
from smsfilter.store.policy.rules import Rule, identified
from smsfilter.store.policy.stored import now_ms, read_rules
from smsfilter.store.policy.terms import BadPolicyError
from smsfilter.store.server.connection import Store
from smsfilter.store.variants.campaigns import traffic_now_ms

NAMED_IN_A_SUMMARY = 5  # A summary names at most this many of the customers that need attention.
_NAMES_SHOWN = 10


class NoSuchCustomerError(BadPolicyError, LookupError):
    """The customer is unknown, because no message with this customer name has been counted."""

    def __init__(self) -> None:
        super().__init__("no customer has this name; `smsfilter customers list` shows the names")


class ShownHour(Struct):
    """Summarises an hour of a customer's messages, with its top senders, targets and countries."""

    messages: float
    # `blocked_share` is the fraction of messages that were blocked. A message that passed only
    # because of the policy's mode, such as shadow, counts as blocked here. It is None if the hour
    # has no messages.
    blocked_share: float | None
    senders: dict[str, float]
    targets: dict[str, float]
    countries: dict[str, float]

    def in_short(self) -> str:
        """Return a phrase that names the hour's most common sender, target and country."""
        lists = {"from": self.senders, "leading to": self.targets, "into": self.countries}
        return ", ".join(
            f"{words} {next(iter(names))}" + " and others" * (len(names) > 1)
            for words, names in lists.items()
            if names
        )


class ShownNotice(Struct):
    """Describes a notice: one reason why a customer needs attention. It may have been dismissed."""

    id: str
    kind: NoticeKind
    # `subject` is the target (a domain or phone number) or the country that the notice is about.
    subject: str | None
    why: str
    since: int  # `since` and `last_seen` are in Unix ms, taken from the messages' `sent_at`.
    last_seen: int
    is_dismissed: bool


class ShownCustomer(Struct):
    """Describes a customer: its notices, and its traffic in the last hour and an average hour."""

    name: str
    needs_attention: bool
    # `is_suspended` is true if a `block customer` rule is blocking the customer's messages. It is
    # always false in shadow mode.
    is_suspended: bool
    # `suspension` is the customer's `block customer` rule, if there is one. In shadow mode that
    # rule blocks nothing, so `is_suspended` is then False even if `suspension` has a rule.
    suspension: Rule | None
    # `first_seen` and `last_seen` are in Unix ms, taken from the messages' `sent_at`.
    first_seen: int
    last_seen: int
    last_hour: ShownHour
    usual_hour: ShownHour
    # `notices` has the notices of the last day. Those that are not dismissed come first.
    notices: list[ShownNotice]

    @property
    def open_notices(self) -> list[ShownNotice]:
        return [one for one in self.notices if not one.is_dismissed]

    def summary(self) -> str:
        """Return the text of the first two undismissed notices, and the number of any others."""
        whys = [one.why for one in self.open_notices]
        return " ".join(whys[:2] + [f"And {len(whys) - 2} more."] * (len(whys) > 2))

    def about_suspension(self) -> str:
        """Return a sentence on whether the customer is suspended, and until when.

        Return "" if the customer has no `block customer` rule.
        """
        if not self.suspension:
            return ""
        if not self.is_suspended:
            return "A rule would suspend this customer, but shadow mode delivers its messages."
        expiry = self.suspension.expires_at
        until = f"until {shown_time(expiry)}" if expiry else "with no expiry"
        return f"Suspended {until}: all its messages are blocked."


class CustomerPage(Struct):
    """Holds one page of customers, and the total number of customers on all pages."""

    total: int
    customers: Sequence[ShownCustomer]


class CustomerEditor(Editor):
    """Lists and shows the customers that have sent messages, and dismisses their notices."""

    def page(self, *, search: str = "", offset: int = 0, limit: int | None = None) -> CustomerPage:
        """Return a page of the customers whose names contain `search`, sorted as by `list`."""
        wanted = search.strip().casefold()
        with self._store.plain_errors():
            found = [
                one for one in stored.all_customers(self._store) if wanted in one.name.casefold()
            ]
        return CustomerPage(len(found), self._shown(found, offset, limit))

    def needing_attention(self, limit: int) -> Sequence[ShownCustomer]:
        """Return up to `limit` customers that need attention, meaning that they have open notices.

        The other customers are not read from Redis.
        """
        with self._store.plain_errors():
            return self._shown(stored.needing_attention(self._store), 0, limit)

    def list(self) -> Sequence[ShownCustomer]:
        """Return all customers, starting with those that have an open (undismissed) notice.

        The order has three groups. First come the customers that have an open notice and no `block
        customer` rule. Next come those that have both. In these two groups, the customer whose
        notice covers the most messages is first. All other customers follow, busiest first.
        """
        return self.page().customers

    def show(self, name: str) -> ShownCustomer:
        """Return one customer."""
        # Characters that UTF-8 cannot encode are replaced in `name`, because they could not be sent
        # to Redis. No real customer's name contains them.
        with self._store.plain_errors():
            found = stored.read_customers(self._store, [name.encode(errors="replace").decode()])
        if not found:
            raise NoSuchCustomerError
        return self._shown(found, 0, 1)[0]

    def dismiss(
        self,
        name: str,
        ids: Collection[str] | None = None,
        *,
        dry_run: bool = False,
        by: str | None = None,
    ) -> Sequence[ShownNotice]:
        """Dismiss all of a customer's open notices, or only the notices with these `ids`.

        Return the dismissed notices as they were before the call. The traffic that caused a notice
        can then continue without raising a new one, unless it grows to ten times as many messages.
        """
        store, author = self._store, self._change(by).by
        notices = [one for one in self.show(name).open_notices if ids is None or one.id in ids]
        line = f"dismissed for customer {name}: {' '.join(one.why for one in notices)}"

        def mark_dismissed(customer: Customer) -> None:
            for notice in customer.notices:
                notice.is_dismissed |= any(notice.id == one.id for one in notices)

        is_done = dry_run or not notices
        # Retry until the compare-and-swap succeeds. It fails if a worker has updated the customer
        # since the customer was read.
        while not is_done:
            with store.plain_errors():
                swaps = stored.changed(store, [name], mark_dismissed)
            swap = partial(stored.swap_customers.start, store, swaps=swaps, history=(author, line))
            is_done = not InputWriter(store).confirmed(swap, self._timeout_s)
        return notices

    def _shown(
        self, customers: Sequence[Customer], offset: int, limit: int | None
    ) -> Sequence[ShownCustomer]:
        """Sort customers as `list` does, and return one page of them as `ShownCustomer` objects."""
        with self._store.plain_errors():
            now, policy = traffic_now_ms(self._store), self._read()
            rules = _suspensions(
                self._store, [one.name for one in customers if one.open_notices(now)]
            )
            page = sorted(customers, key=lambda one: _order(one, now, one.name in rules))[offset:][
                :limit
            ]
            rules = _suspensions(self._store, [one.name for one in page])
        return [_shown(one, now, rules.get(one.name), policy.terms(one.name).mode) for one in page]


def attention_lines(store: Store, total: int) -> list[str]:
    """Return a line for each of the first few customers that need attention, saying why.

    `total` is the number of customers that need attention. A last line counts any that are left
    out.
    """
    found = CustomerEditor(store).needing_attention(NAMED_IN_A_SUMMARY) if total else []
    lines = [f"Customer {one.name} needs attention. {one.summary()}" for one in found]
    more = f"{total - len(found):,} more customers need attention: see `smsfilter customers list`."
    return lines + [more] * (total > len(found))


def warning_if_unknown(store: Store, name: str | None) -> str | None:
    """Return a warning if no recent message has this customer name, as it may be misspelt."""
    if not name or stored.read_customers(store, [name]):
        return None
    alike = [
        one.name
        for one in stored.all_customers(store)
        if one.name.strip().casefold() == name.casefold()
    ]
    if name in map(str.strip, alike):
        return None
    warning = f"No recent message has the customer {name}, and names must match exactly."
    return f"{warning} Did you mean {alike[0]}?" if alike else warning


def _suspensions(store: Store, names: Sequence[str]) -> dict[str, Rule]:
    """Return the `block customer` rules that are in force for these customers, by their names."""
    ids = [identified(Rule("", "block", "customer", name.strip())).id for name in names]
    found, now = zip(names, read_rules(store, ids), strict=True), now_ms(store)
    return {name: rule for name, rule in found if rule and rule.is_in_force(now)}


def _order(customer: Customer, now_ms: int, is_suspended: bool) -> tuple[float, ...]:
    largest = max((one.messages for one in customer.open_notices(now_ms)), default=0)
    sent = sum(one.messages + one.suspended for one in customer.periods_of_last_hour(now_ms))
    return not largest, is_suspended, -largest, -sent, -customer.last_seen


def _shown(customer: Customer, now_ms: int, suspension: Rule | None, mode: str) -> ShownCustomer:
    return ShownCustomer(
        customer.name,
        bool(customer.open_notices(now_ms)),
        suspension is not None and mode != "shadow",
        suspension,
        customer.first_seen,
        customer.last_seen,
        _shown_hour(total_of(customer.periods_of_last_hour(now_ms))),
        _shown_hour(customer.usual_hour()),
        [
            ShownNotice(n.id, n.kind, n.subject, n.describe(), n.since, n.last_seen, n.is_dismissed)
            for n in customer.recent_notices(now_ms)
        ],
    )


def _shown_hour(activity: Activity) -> ShownHour:
    def rounded(counts: Counts) -> Counts:
        return {name: round(count, 2) for name, count in commonest(counts, _NAMES_SHOWN).items()}

    messages = activity.messages + activity.suspended
    share = round((activity.blocked + activity.suspended) / messages, 4) if messages else None
    lists = activity.senders, activity.targets, activity.countries
    return ShownHour(round(messages, 2), share, *map(rounded, lists))


def side_by_side(customer: ShownCustomer) -> dict[str, list[tuple[str, str, str]]]:
    """Return tables, keyed by title, that compare a customer's last hour with its average hour.

    Each row has three strings: what is measured, its value in the last hour, and its value in an
    average hour.
    """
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
    """Format a message count or an hourly average, with decimals only if it is below 10.

    >>> shown_count(1234.5), shown_count(2.0), shown_count(0.25)
    ('1,234', '2', '0.25')
    """
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
