"""Groups of writing systems, as strings to put between `[` and `]` in a `regex` pattern."""

EAST_ASIAN = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
SOUTH_EAST_ASIAN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# `WITHOUT_SPACES` lists the scripts that put no spaces between words. Hangul is left out because
# Korean uses spaces.
WITHOUT_SPACES = r"\p{Han}\p{Hiragana}\p{Katakana}" + SOUTH_EAST_ASIAN
