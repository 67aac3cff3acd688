"""Keep a right-to-left name from changing places with the words and numbers around it.

A sentence puts each of the user's names in curly quotes, as `wording.quoted` does. That is all that
its author need do: the page and the figures isolate what stands between the quotes.
"""

from __future__ import annotations

import re
import unicodedata

ISOLATE, END_ISOLATE = "\u2068", "\u2069"
# A name may hold quotes of its own, and Hebrew has a closing one inside its abbreviations.
QUOTED_NAME = re.compile(r"(?<=“)(?:“[^“”]*”|[^“”]|”(?=\w))*(?=”)")


def has_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in text)


def isolate_names(sentence: str) -> str:
    """The sentence, with Unicode's isolates around each quoted name that needs them."""
    return QUOTED_NAME.sub(
        lambda name: ISOLATE + name[0] + END_ISOLATE if has_right_to_left(name[0]) else name[0],
        sentence,
    )
