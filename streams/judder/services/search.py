"""Matching a search against texts, regardless of case, accents and punctuation."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
# A short token such as the 1 of "Line 1" or the B of "Hall B" belongs to the token before it.
_QUALIFIER = re.compile(r"\d{1,3}|[a-z]{1,2}")
# Unicode does not decompose these letters.
_BASE_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
)


class SearchQuery:
    """A search whose terms must all occur. A word may be part of another, but a number may not.

    >>> query = SearchQuery("kuhl line 1")
    >>> query.is_match(["Kühlpumpe", "Line 1"]), query.is_match(["Kühlpumpe 1", "Line 10"])
    (True, False)
    """

    def __init__(self, text: str) -> None:
        patterns: list[str] = []
        for token in normalize_text(text).split():
            if patterns and _QUALIFIER.fullmatch(token):
                # The gap allows for a plural or a prefix, so "pump 7" finds "Pump P-7".
                patterns[-1] += f"(?:s | [a-z] | ){token}(?= )"
            else:
                patterns.append(f" {token}(?= )" if token.isdecimal() else token)
        if text.strip() and not patterns:
            patterns.append("(?!)")  # only punctuation, which matches nothing
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def is_match(self, texts: Iterable[str | None]) -> bool:
        """Return whether each term occurs in any of ``texts``."""
        document = "|".join(normalize_text(text) for text in texts if text)
        return all(pattern.search(document) for pattern in self._patterns)


@lru_cache(maxsize=65_536)
def normalize_text(text: str) -> str:
    """Return the words and numbers of ``text`` in their plain form, each between two spaces."""
    decomposed = unicodedata.normalize("NFKD", text).casefold().translate(_BASE_LETTERS)
    unaccented = "".join(
        character for character in decomposed if not unicodedata.combining(character)
    )
    return f" {' '.join(token.lstrip('0') or '0' for token in _TOKEN.findall(unaccented))} "
