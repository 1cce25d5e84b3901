"""The rules, indexed so that matching a message takes no longer with 100,000 than with ten."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import idna

from smsfilter.store.entries import RULE, TRUSTED_SENDER
from smsfilter.store.lessons import Step
from smsfilter.store.policy.rules import MOST_DIGITS, Rule
from smsfilter.store.policy.senders import canonical, canonical_prefix, digits_of
from smsfilter.store.policy.stored import StoredPolicy
from smsfilter.store.policy.terms import Match, Policy, Terms
from smsfilter.worker.model.text.cleaning import DISGUISED
from smsfilter.worker.model.triage import clean
from smsfilter.worker.policy.scanner import DOMAIN, NUMBER, PHRASE, Scanner

_IN_THE_TEXT = {"domain": DOMAIN, "number": NUMBER, "phrase": PHRASE}
_SHORTEST_TO_SPELL = 7
_Key = str | int  # A kind's first letter and a value, or a phrase's hash.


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
        for rule, key in self._keys(old):
            if left := tuple(name for name in self._ids.pop(key, ()) if name != rule.id):
                self._ids[key] = left
        for rule, key in self._keys(new):
            self._ids[key] = (*self._ids.get(key, ()), rule.id)
        self._kinds.subtract(rule.kind for rule in old)
        self._kinds.update(rule.kind for rule in new)
        self.rules |= {name: rule for name, rule in changed.items() if rule}
        for rule in old:
            del self.rules[rule.id]

    def region_of(self, customer: str | None) -> str | None:
        return self._everyone.terms_for(customer).region

    def policy_for(self, steps: Sequence[Step], now_ms: int) -> tuple[Policy, dict[str, str]]:
        """Return the policy for these steps, and the clean form of any text that was cleaned.

        Reporters are put in their canonical form here too, since that depends on the region.
        """
        for report in [step for step in steps if step.reporter]:
            report.reporter = canonical(report.reporter or "", self.region_of(report.customer))
        if not self.rules:
            return self._everyone, {}
        messages, cleaned = [step for step in steps if not step.late], {}
        found = [*self._by_party(messages)]
        if any(self._kinds[kind] for kind in _IN_THE_TEXT):
            texts = [step.text or "" for step in steps]
            cleaned = dict(zip(texts, clean(texts), strict=True))
            found += self._by_text(messages, cleaned)
        applying = [
            (rule.action == "block", rule.id, message.id)
            for message, rule in found
            if rule.customer in (None, message.customer)
            and (rule.expires_at or now_ms + 1) > now_ms
        ]
        matches = {name: _match(self.rules[rule_id]) for _, rule_id, name in sorted(applying)}
        return Policy(self._everyone.terms, self._everyone.customers, matches), cleaned

    def _clear_index(self) -> None:
        self._ids: dict[_Key, tuple[str, ...]] = {}
        self._kinds: Counter[str] = Counter()
        self._prefix_lengths: set[int] = set()
        self._scanner = Scanner()

    def _regions(self) -> tuple[str | None, dict[str, str | None]]:
        terms, customers = self._everyone.terms, self._everyone.customers
        return terms.region, {n: t.region for n, t in customers.items() if t.region != terms.region}

    def _keys(self, rules: list[Rule]) -> Iterator[tuple[Rule, _Key]]:
        """Yield what each rule is found under. A number is read again: the region may be new."""
        forms: dict[str, list[tuple[Rule, str]]] = {kind: [] for kind in _IN_THE_TEXT}
        for rule in rules:
            region = self.region_of(rule.customer)
            if rule.is_prefix:
                start = canonical_prefix(rule.value[:-1], region)
                # Digits alone may start a short code, or a number that lacks its plus.
                for form in (start, f"+{start}") if start.isdigit() else (start,):
                    self._prefix_lengths.add(len(form))
                    yield rule, f"{rule.kind[0].upper()}{form}"
            elif rule.kind == "domain":
                forms["domain"] += [(rule, form) for form in _spellings(rule.value)]
            elif rule.kind == "phrase":
                forms["phrase"] += [(rule, rule.value)]
            else:
                is_final = rule.value.startswith("+") and rule.value[1:].isdigit()
                value = rule.value if is_final else canonical(rule.value, region)
                yield rule, f"{rule.kind[0]}{value}"
                forms["number"] += [(rule, value)] * (rule.kind == "number")

        self._scanner.add(NUMBER, [form for _, form in forms["number"]])
        self._scanner.add(DOMAIN, [form for _, form in forms["domain"]])
        yield from ((rule, f"d{form}") for rule, form in forms["domain"])
        phrases = zip(forms["phrase"], clean([value for _, value in forms["phrase"]]), strict=True)
        written = [
            (rule, form)
            for (rule, value), cleaned in phrases
            for form in {value, cleaned, cleaned.replace(" ", ""), _spelled_out(cleaned)}
            if form
        ]
        written += [(r, form) for r, _ in forms["domain"] if (form := _spelled_out(r.value))]
        hashes = self._scanner.add(PHRASE, [form for _, form in written])
        yield from ((rule, hashed) for (rule, _), hashed in zip(written, hashes, strict=True))

    def _by_party(self, messages: list[Step]) -> Iterator[tuple[Step, Rule]]:
        ids, lengths = self._ids, self._prefix_lengths
        for kind in ("sender", "recipient"):
            for message in messages if self._kinds[kind] else ():
                if not (party := getattr(message, kind)):
                    continue
                name = canonical(party, self.region_of(message.customer))
                found = ids.get(kind[0] + name, ())
                for length in lengths:
                    found += ids.get(kind[0].upper() + name[:length], ())
                for rule_id in found:
                    yield message, self.rules[rule_id]

    def _by_text(
        self, messages: list[Step], cleaned: dict[str, str]
    ) -> Iterator[tuple[Step, Rule]]:
        """Look at each text as it came too, since the cleaning can respell a link or a number."""
        texts = [message.text or "" for message in messages]
        changed = [index for index, text in enumerate(texts) if cleaned[text] != text]
        disguised = [index for index in changed if cleaned[texts[index]].startswith(DISGUISED)]
        owners = [*messages, *(messages[index] for index in (*changed, *disguised))]
        texts += [
            *(cleaned[texts[index]] for index in changed),
            *(_spelled_out(cleaned[texts[index]]) for index in disguised),
        ]
        for index, kind, start, end, hashed in self._scanner.find(texts):
            message, found = owners[index], texts[index][start:end]
            if kind == PHRASE:
                for rule in map(self.rules.__getitem__, self._ids.get(hashed, ())):
                    if _reads_as(found, rule.value, message.text or ""):
                        yield message, rule
                continue
            if kind == DOMAIN:
                keys = [f"d{found.lower()}"]
            else:
                region = self.region_of(message.customer)
                has_plus = texts[index][start - 1 : start] == "+"
                keys = [f"n{canonical(number, region)}" for number in _endings(found, has_plus)]
            for key in keys:
                yield from ((message, self.rules[name]) for name in self._ids.get(key, ()))


def _match(rule: Rule) -> Match:
    if rule.action == "block":
        return Match("spam", RULE, rule.id)
    return Match("ham", TRUSTED_SENDER if rule.kind == "sender" else RULE, rule.id)


def _spelled_out(text: str) -> str:
    """Return a text with each letter as a word, unless it is so short that chance may spell it.

    A disguise can lose the gaps between words. So in a disguised text, these letters match anywhere.
    """
    return " ".join(text) if len(text) >= _SHORTEST_TO_SPELL else ""


def _spellings(domain: str) -> set[str]:
    """A look-alike domain is never folded: that would block the one that it imitates."""
    if "xn--" in domain:
        with suppress(idna.IDNAError):
            return {domain, idna.decode(domain)}
    return {domain}


def _endings(groups: str, has_plus: bool) -> Iterator[str]:
    """Yield the numbers that end where these groups of digits do.

    >>> [*_endings("44 (20) 7946", True)]
    ['7946', '207946', '+44207946']
    """
    number, parts = "", re.findall(r"\d+", groups[-4 * MOST_DIGITS :])
    while parts and len(number) < MOST_DIGITS:
        number = digits_of(parts.pop()) + number
        yield "+" * (has_plus and not parts) + number


def _reads_as(found: str, phrase: str, text: str) -> bool:
    """I, l and 1 hash alike, as a disguise swaps them. But a plain "mall" is not "mail"."""
    is_plain = found in text and not re.search("[a-z]I|\\bI[a-z]{2}", found)
    return not is_plain or found.lower().count("l") == phrase.lower().count("l")
