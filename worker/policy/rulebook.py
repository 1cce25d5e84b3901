"""The rules, indexed so that matching a message takes no longer with 100,000 than with ten."""

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from smsfilter.store.entries import RULE, TRUSTED_SENDER
from smsfilter.store.lessons import Step
from smsfilter.store.policy.rules import MOST_DIGITS, Rule
from smsfilter.store.policy.senders import SHORTEST_NUMBER, canonical, digits_of
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.store.policy.terms import Match, Policy, Terms
from smsfilter.worker.model.text.cleaning import DISGUISED
from smsfilter.worker.model.text.links import hosts_in, hosts_named
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.parties import Ids, Parties
from smsfilter.worker.policy.scanner import NUMBER, PHRASE, Scanner

_SHORTEST_TO_SPELL, _LONGEST_PHONE = 7, 15


class Rulebook:
    """The policy and the rules as a worker holds them."""

    def __init__(self) -> None:
        self.stored = StoredPolicy()
        self._everyone = Policy()
        self.rules: dict[str, Rule] = {}
        self._clear_index()

    @property
    def terms(self) -> Terms:
        return self._everyone.terms

    @property
    def customers(self) -> dict[str, Terms]:
        return self._everyone.customers

    def set_policy(self, stored: StoredPolicy) -> None:
        regions = self._regions()
        self.stored, self._everyone = stored, Policy(stored.terms(), stored.customers())
        if self._regions() != regions:
            self.replace_rules([*self.rules.values()])

    def replace_rules(self, rules: Iterable[Rule]) -> None:
        self.rules = {}
        self._clear_index()
        self.update({rule.id: rule for rule in rules})

    def update(self, changed: dict[str, Rule | None]) -> None:
        """Add rules, and remove those that are None. An id always has the same value."""
        new = [rule for name, rule in changed.items() if rule and name not in self.rules]
        old = [
            self.rules[name] for name, rule in changed.items() if not rule and name in self.rules
        ]
        self._index(old, is_there=False)
        self._index(new, is_there=True)
        self.rules |= {name: rule for name, rule in changed.items() if rule}
        for rule in old:
            del self.rules[rule.id]

    def region_of(self, customer: str | None) -> str | None:
        return self._everyone.terms_for(customer).region

    def make_canonical(self, steps: Sequence[Step]) -> None:
        """Put senders, recipients and reporters in the form that they are compared in."""
        everyones = self.terms.region
        for step in steps:
            if step.sender or step.recipient or step.reporter:
                region = self.region_of(step.customer) if step.customer else everyones
                step.sender = step.sender and canonical(step.sender, region)
                step.recipient = step.recipient and canonical(step.recipient, region)
                step.reporter = step.reporter and canonical(step.reporter, region)

    def matches(
        self, messages: Sequence[Step], cleaned: Sequence[str], now_ms: int
    ) -> dict[str, Match]:
        """Return, by id, what the rules make of messages whose parties are canonical."""
        found = [
            *self._by_party(messages),
            *(self._by_domain(messages, cleaned) if self._domains else ()),
            *(self._by_text(messages, cleaned) if self._in_text else ()),
        ]
        applying = [
            (rule.action == "block", rule.id, message.id)
            for message, rule in found
            if rule.customer in (None, message.customer)
            and (rule.expires_at or now_ms + 1) > now_ms
        ]
        return {name: _match(self.rules[rule_id]) for _, rule_id, name in sorted(applying)}

    def _clear_index(self) -> None:
        self._parties = {"sender": Parties(), "recipient": Parties()}
        self._domains = Ids()
        self._in_text = Ids()  # By a number, or a phrase's hash.
        # The first is small enough for the processor's cache. Few texts need the second.
        self._scanner, self._spelled_scanner = Scanner(2**16), Scanner(2**20)

    def _regions(self) -> tuple[str | None, dict[str, str | None]]:
        terms, customers = self._everyone.terms, self._everyone.customers
        return terms.region, {n: t.region for n, t in customers.items() if t.region != terms.region}

    def _index(self, rules: list[Rule], *, is_there: bool) -> None:
        domains, numbers, phrases = (
            [rule for rule in rules if rule.kind == kind] for kind in ("domain", "number", "phrase")
        )
        for rule in (rule for rule in rules if rule.kind in self._parties):
            self._parties[rule.kind].put(rule, self.region_of(rule.customer), is_there=is_there)
        for rule in domains:
            self._domains.put(rule.value, rule.id, is_there=is_there)
        worded = [*zip(phrases, clean([rule.value for rule in phrases]), strict=True)]
        phones = [(rule, canonical(rule.value, self.region_of(rule.customer))) for rule in numbers]
        words = [
            (r, form)
            for r, read in worded
            for form in {r.value, r.value.casefold(), read, read.replace(" ", "")}
        ]
        letters = [(r, _spelled_out(read)) for r, read in worded + [(r, r.value) for r in domains]]
        for scanner, kind, pairs in (
            (self._scanner, NUMBER, phones),
            (self._scanner, PHRASE, words),
            (self._spelled_scanner, PHRASE, letters),
        ):
            hashes = scanner.add(kind, [form for _, form in pairs])
            for (rule, form), hashed in zip(pairs, hashes, strict=True):
                if hashed:
                    self._in_text.put(
                        hashed if kind == PHRASE else form, rule.id, is_there=is_there
                    )

    def _by_party(self, messages: Sequence[Step]) -> Iterator[tuple[Step, Rule]]:
        for kind, parties in self._parties.items():
            for at, name in parties.find([*map(attrgetter(kind), messages)]) if parties else ():
                yield messages[at], self.rules[name]

    def _by_domain(
        self, messages: Sequence[Step], cleaned: Sequence[str]
    ) -> Iterator[tuple[Step, Rule]]:
        """Look up each host that a text names, and each domain that the host is under."""
        for message, form in zip(messages, cleaned, strict=True):
            for host in hosts_named(message.text or "", form):
                while "." in host or ":" in host:
                    for name in self._domains.get(host, ()):
                        yield message, self.rules[name]
                    host = host.partition(".")[2]

    def _by_text(
        self, messages: Sequence[Step], cleaned: Sequence[str]
    ) -> Iterator[tuple[Step, Rule]]:
        """Look at each text as it came too, since the cleaning can respell a word or a number."""
        changed = [(m, form) for m, form in zip(messages, cleaned, strict=True) if form != m.text]
        owners = [*messages, *(m for m, _ in changed)]
        forms = [m.text or "" for m in messages] + [form for _, form in changed]
        for index, *place in self._scanner.find(forms):
            yield from self._confirmed(owners[index], forms[index], *place)
        if disguised := [(m, _spelled_out(form)) for m, form in changed if form[:1] == DISGUISED]:
            for index, *place in self._spelled_scanner.find([form for _, form in disguised]):
                yield from self._confirmed(*disguised[index], *place)

    def _confirmed(
        self, message: Step, form: str, kind: int, start: int, end: int, hashed: int
    ) -> Iterator[tuple[Step, Rule]]:
        """Yield the rules that do match at a place in one form of a message's text."""
        found = form[start:end]
        keys: list[str | int] = [hashed]
        if kind == NUMBER:
            region = self.region_of(message.customer)
            keys = [canonical(number, region) for number in _numbers(form, start, end)]
        for rule in (self.rules[name] for key in keys for name in self._in_text.get(key, ())):
            is_meant = _reads_as if rule.kind == "phrase" else _is_no_other_host
            if kind != PHRASE or is_meant(found, rule.value, message.text or ""):
                yield message, rule


def _match(rule: Rule) -> Match:
    if rule.action == "block":
        return Match("spam", RULE, rule.id)
    return Match("ham", TRUSTED_SENDER if rule.kind == "sender" else RULE, rule.id)


def _spelled_out(text: str) -> str:
    """Return a text with each letter as a word, unless it is so short that chance may spell it.

    A disguise can lose the gaps between words. In a disguised text, these letters match anywhere.
    """
    return " ".join(text) if len(text) >= _SHORTEST_TO_SPELL else ""


def _numbers(text: str, start: int, end: int) -> Iterator[str]:
    """Yield the numbers that end where some groups of digits do.

    >>> [*_numbers("by 12 (20) 7946", 3, 15)], [*_numbers("+44 (20) 7946", 9, 13)]
    (['7946', '207946', '12207946'], ['+44207946'])
    """
    before = text[max(0, end - 4 * MOST_DIGITS) : end]
    if re.match(r"[.,]\d\d?\b", text[end : end + 4]) and end - start < SHORTEST_NUMBER:
        return  # An amount.
    if whole := re.search(r"\+\d[\d ().\u2013-]*$", before):
        yield "+" + digits_of(whole[0])
        if len(digits_of(whole[0])) <= _LONGEST_PHONE:
            return
    number, groups = "", re.findall(r"\d+", before[start - end :])
    while groups and len(number) < MOST_DIGITS:
        number = digits_of(groups.pop()) + number
        yield number


def _is_no_other_host(_: str, domain: str, text: str) -> bool:
    """A host that is written plainly is what it says, though a disguised text is around it."""

    def letters(name: str) -> str:
        return re.sub("[.-]", "", name).replace("l", "i")

    return not any(letters(domain) in letters(host) for host in hosts_in(text))


def _reads_as(found: str, phrase: str, text: str) -> bool:
    """I, l and 1 hash alike, as a disguise swaps them. But a plain "mall" is not "mail"."""
    is_plain = found in text and not re.search("[a-z]I|\\bI[a-z]{2}", found)
    return not is_plain or found.lower().count("l") == phrase.lower().count("l")
