"""The country that a message goes to, by the start of its recipient's number."""

from functools import lru_cache

START_LENGTH = 5  # The plus and four digits, which tell Jamaica's +1876 from the rest of +1.


@lru_cache(maxsize=2**14)
def country_of(start: str) -> str | None:
    """Return the country of the canonical numbers that start so, or None if there is none.

    >>> [country_of(start) for start in ("+4477", "+1876", "+1415", "+8816", "07700")]
    ['GB (+44)', 'JM (+1)', 'US (+1)', 'worldwide (+881)', None]
    """
    import phonenumbers as numbers  # Most commands never need it.

    try:
        number = numbers.parse(f"{start}2345678")
    except numbers.NumberParseException:
        return None
    code = number.country_code or 0
    region = numbers.region_code_for_number(number) or numbers.region_code_for_country_code(code)
    return (
        f"{'worldwide' if region == numbers.REGION_CODE_FOR_NON_GEO_ENTITY else region} (+{code})"
    )
