"""Groups of scripts, each as the inside of a character class for the `regex` module."""

EAST_ASIAN = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
SOUTH_EAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# These scripts put no spaces between words. Hangul is left out because Korean uses spaces.
WITHOUT_SPACES = r"\p{Han}\p{Hiragana}\p{Katakana}" + SOUTH_EAST_ASIAN
