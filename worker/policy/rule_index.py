"""Index the rules, so that matching a message is as quick with 100,000 rules as with ten.

The checks for a kind of rule, such as `block domain`, are skipped if no rule has that kind.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from smsfilter.store.policy.rules import Rule
from smsfilter.store.policy.senders import SHORTEST_NUMBER, canonical, digits_of
from smsfilter.store.policy.text_values import ANY_UNDER, MOST_DIGITS
from smsfilter.worker.model.text.cleaning import DISGUISED
from smsfilter.worker.model.text.links import hosts_in, links_in
from smsfilter.worker.model.text.spelling import PHONE_DIGITS, STAND_INS
from smsfilter.worker.model.text.triage import clean
from smsfilter.worker.policy.parties import Ids, Parties, Reservations
from smsfilter.worker.policy.scanner import NUMBER, PHRASE, Scanner
from smsfilter.worker.policy.steps import Steps

_SHORTEST_TO_SPELL = 7
_beside_a_letter = re.compile(r"[013457](?:[a-z]|(?<=[a-z].))")
# `_word_with_digits` matches a word that may use digits as letters, such as "fr33". The word must
# have at least two letters. It must not be all in capitals, because codes often are.
_word_with_digits = re.compile(
    r"\b(?=[A-Za-z]{0,19}+\d)(?=\w{0,19}[a-z])(?=(?:\d?\d?[A-Za-z]){2})[A-Za-z013457]{3,20}\b"
)
_cents = re.compile(r"[.,]\d\d?\b")
_thousands = re.compile(r"[ .,]\d{3}\b")
_later_groups = re.compile(r"(?:[ \u2013-]\d+)*")
# `_grouped_code` matches a short code written in groups, such as "87 121" or "8.7.1.2.1". It does
# not match "87.121" or "8/7/121", which are more likely an amount or a date.
_grouped_code = re.compile(r"\d+(?:[ \u2013-]{1,2}\d+)*|\d(?:\.\d)+")

# A `RegionOf` function takes a customer, and returns the policy's `region` for that customer.
RegionOf = Callable[[str | None], str | None]
# `Found` yields pairs of a message's index in its batch and the id of a rule that matches it.
Found = Iterator[tuple[int, str]]


class RuleIndex:
    """Finds the rules whose sender, recipient, customer, domain, number or phrase a message has.

    `Rulebook` then discards the rules that have expired or are for another customer.
    """

    def __init__(self) -> None:
        self.reservations = Reservations()
        self._parties = {"sender": Parties(), "recipient": Parties()}
        self._customers, self._domains, self._suffixes = Ids(), Ids(), Ids()
        # `_in_text` maps a phone number, or the hash of a phrase, to the ids of the rules that look
        # for it in a message's text.
        self._in_text = Ids()
        # Both scanners search texts for the rules' values, each with its own Bloom filter.
        # `_scanner` checks every text, so its filter is small enough for the processor's cache.
        # `_spelled_scanner` checks only the few disguised texts, letter by letter, and is larger.
        self._scanner, self._spelled_scanner = Scanner(2**16), Scanner(2**20)

    def put(self, rules: Sequence[Rule], region_of: RegionOf, *, is_there: bool) -> None:
        """Add the rules to the index if `is_there` is true, and otherwise remove them."""
        on_text = []
        for rule in rules:
            if rule.action == "reserve":
                self.reservations.put(rule, region_of(rule.customer), is_there=is_there)
            elif rule.kind in self._parties:
                self._parties[rule.kind].put(rule, region_of(rule.customer), is_there=is_there)
            elif rule.kind == "customer":
                self._customers.put(rule.value, rule.id, is_there=is_there)
            elif rule.kind == "domain" and rule.value.startswith(ANY_UNDER):
                self._suffixes.put(rule.value.removeprefix(ANY_UNDER), rule.id, is_there=is_there)
            else:
                on_text.append(rule)
        self._put_on_text(on_text, region_of, is_there=is_there)

    def find(self, messages: Steps, rules: Mapping[str, Rule], region_of: RegionOf) -> Found:
        """Yield (message's index, rule id) for each block or allow rule whose value a message has.

        This does not check whether the rule has expired, or is limited to another customer.
        """
        for party, names in (("sender", messages.senders), ("recipient", messages.recipients)):
            yield from self._parties[party].find(names) if self._parties[party] else ()
        if self._customers:
            yield from self._by_customer(messages)
        if self._domains or self._suffixes:
            yield from self._by_domain(messages)
        for row, form, kind, start, end, hashed in self._places(messages) if self._in_text else ():
            if kind == NUMBER:
                region = region_of(messages.customers[row])
                for number in _numbers(form, start, end):
                    yield from ((row, n) for n in self._in_text.get(canonical(number, region), ()))
                continue
            for rule in (rules[name] for name in self._in_text.get(hashed, ())):
                is_meant = _reads_as if rule.kind == "phrase" else _is_no_other_host
                if is_meant(form[start:end], rule.value, messages.texts[row]):
                    yield row, rule.id

    def _put_on_text(self, rules: list[Rule], region_of: RegionOf, *, is_there: bool) -> None:
        domains, numbers, phrases = (
            [rule for rule in rules if rule.kind == kind] for kind in ("domain", "number", "phrase")
        )
        for rule in domains:
            self._domains.put(rule.value, rule.id, is_there=is_there)
        worded = [*zip(phrases, clean([rule.value for rule in phrases]), strict=True)]
        phones = [(rule, canonical(rule.value, region_of(rule.customer))) for rule in numbers]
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

    def _by_customer(self, messages: Steps) -> Found:
        """Yield (message's index, rule id) for each `block customer` rule that matches a message.

        Spaces around the message's `customer` are ignored.
        """
        named = filter(None, {*messages.customers})
        blocked = {name: ids for name in named if (ids := self._customers.get(name.strip()))}
        for row, customer in enumerate(messages.customers) if blocked else ():
            for name in blocked.get(customer or "", ()):
                yield row, name

    def _by_domain(self, messages: Steps) -> Found:
        """Yield (message's index, rule id) for each `block domain` rule that matches a message.

        Everything in the text that could be a host is looked up, and so is each of its parent
        domains. But a rule on a public suffix, such as `*.top`, is checked only against real links,
        so that it does not match "paid AED.Top up".
        """
        for row, template in enumerate(messages.templates):
            if not (hosts := template.hosts_named(messages.texts[row])):
                continue
            for host in hosts:
                while "." in host or ":" in host:
                    yield from ((row, name) for name in self._domains.get(host, ()))
                    host = host.partition(".")[2]
            for ending, _ in links_in(template.text, template.cleaned) if self._suffixes else ():
                while ending := ending.partition(".")[2]:
                    yield from ((row, name) for name in self._suffixes.get(ending, ()))

    def _places(self, messages: Steps) -> Iterator[tuple[int, str, int, int, int, int]]:
        """Yield each place in the messages' texts where a number or phrase rule may match.

        Each text is scanned as it came, and again with any disguises undone. Each item is the
        message's index, the version of the text that was scanned, the kind of match (`NUMBER` or
        `PHRASE`), its start, its end and its hash.
        """
        texts, templates = messages.texts, messages.templates
        respelled = [row for row, template in enumerate(templates) if template.is_respelled]
        # A template has placeholders in place of digits and codes, but rules need the real ones. So
        # if a text differs from its template, clean the text itself.
        folded = [row for row in respelled if templates[row].text != texts[row]]
        cleaned = dict(zip(folded, clean([texts[row] for row in folded]), strict=True))
        changed = [(row, cleaned.get(row, templates[row].cleaned)) for row in respelled]
        rows, forms = [*range(len(texts)), *respelled], texts + [form for _, form in changed]
        for index, kind, start, end, hashed in self._scanner.find(forms):
            yield rows[index], forms[index], kind, start, end, hashed
        # Scan again with digits read as letters, so that "fr33" matches a rule on "free". Cleaning
        # does not do this for digits at the edge of a word, because it would spoil prices
        # such as "50p".
        as_letters = {
            row: form
            for row, text in enumerate(texts)
            if _beside_a_letter.search(text)
            if (form := _word_with_digits.sub(_as_letters, text)) != text
        }
        spelled_rows, forms = [*as_letters], [*as_letters.values()]
        for index, kind, start, end, hashed in self._scanner.find(forms) if forms else ():
            if kind == PHRASE:
                yield spelled_rows[index], forms[index], kind, start, end, hashed
        if disguised := [
            (row, _spelled_out(form)) for row, form in changed if form[:1] == DISGUISED
        ]:
            spelled = [form for _, form in disguised]
            for index, kind, start, end, hashed in self._spelled_scanner.find(spelled):
                yield *disguised[index], kind, start, end, hashed


def _as_letters(word: re.Match[str]) -> str:
    return word[0].translate(STAND_INS)


def _spelled_out(text: str) -> str:
    """Return a text with spaces between its characters: "example" becomes "e x a m p l e".

    Undoing a disguise can join words, so that "f r e e c a s h" becomes "freecash". The scanner
    matches whole words, so both the text and the rule's value are spelled out to make each letter a
    word. The value can then match anywhere in the text. The result is "" for a short text, because
    a short value could match by chance.
    """
    return " ".join(text) if len(text) >= _SHORTEST_TO_SPELL else ""


def _numbers(text: str, start: int, end: int) -> Iterator[str]:
    """Yield each phone number or short code that can be read from the digits in `text[start:end]`.

    The digits may be in groups. Every number ends at `end`, but may begin at any group, or at an
    earlier "+".

    >>> [*_numbers("by 12 (20) 7946", 3, 15)], [*_numbers("+44 (20) 7946", 9, 13)]
    (['7946', '12207946'], ['+44207946'])
    """
    before, after = text[max(0, end - 4 * MOST_DIGITS) : end], text[end : end + MOST_DIGITS]
    if whole := re.search(r"\+\d[\d ().\u2013-]*$", before):
        yield "+" + digits_of(whole[0])
        if len(digits_of(whole[0])) <= PHONE_DIGITS[-1]:
            return
    run = before[start - end :]
    for group in [*re.finditer(r"\d+", run)][::-1][:MOST_DIGITS]:
        written = run[group.start() :]
        number = digits_of(written)
        if len(number) >= SHORTEST_NUMBER or _is_short_code(written, run, after):
            yield number


def _is_short_code(written: str, run: str, after: str) -> bool:
    """Return whether the digits in `written` are a short code, such as "87121" or "87 121".

    They are not if they are part of an amount or of a phone number. To tell, the function looks at
    their surroundings. `run` is the whole sequence of digit groups that ends with `written`, and
    `after` is the text that follows. For example, "87121" is an amount if `after` starts with
    ".50".
    """
    if _cents.match(after):
        return False
    if written.isdecimal():
        return True
    later = _later_groups.match(after)
    is_in_a_number = len(digits_of(run + (later[0] if later else ""))) >= PHONE_DIGITS[0]
    return bool(_grouped_code.fullmatch(written)) and not (
        is_in_a_number or _thousands.match(after)
    )


def _is_no_other_host(_: str, domain: str, text: str) -> bool:
    """Return whether a blocked domain, whose letters were found in a disguised text, is a match.

    Return False if those letters are part of a host that the text writes without disguise. So a
    rule on "bank.com" does not match a disguised text that links to "mybank.com".
    """

    def letters(name: str) -> str:
        return re.sub("[.-]", "", name).replace("l", "i")

    return not any(letters(domain) in letters(host) for host in hosts_in(text))


def _reads_as(found: str, phrase: str, text: str) -> bool:
    """Return whether the words `found` in a text really match a rule's `phrase`.

    The two have the same hash, but the hash treats "i" and "l" as one letter, because disguised
    texts swap them. That alone would let "mall" match a rule on "mail". So unless `found` looks
    disguised, it must also have as many l's as `phrase`.
    """
    is_plain = found in text and not re.search("[a-z]I|\\bI[a-z]{2}", found)
    return not is_plain or found.lower().count("l") == phrase.lower().count("l")
