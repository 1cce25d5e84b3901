"""Find the country that a message goes to, from the first digits of its recipient's number."""

from functools import lru_cache

# A number's country is found from its first five characters, the plus and four digits. That is
# enough to tell Jamaica (+1876) from the other countries that share +1.
START_LENGTH = 5


@lru_cache(maxsize=2**14)
def country_of(start: str) -> str | None:
    """Return the country of the phone numbers that begin with `start`, or None if it is unknown.

    >>> [country_of(start) for start in ("+4477", "+1876", "+1415", "+8816", "07700")]
    ['GB (+44)', 'JM (+1)', 'US (+1)', 'worldwide (+881)', None]
    """
    # phonenumbers is imported late so that the many commands that never use it start faster.
    import phonenumbers as numbers

    try:
        number = numbers.parse(f"{start}2345678")
    except numbers.NumberParseException:
        return None
    code = number.country_code or 0
    region = numbers.region_code_for_number(number) or numbers.region_code_for_country_code(code)
    return (
        f"{'worldwide' if region == numbers.REGION_CODE_FOR_NON_GEO_ENTITY else region} (+{code})"
    )
