"""Keep a right-to-left name from changing places with the words and numbers around it.

A sentence puts each of the user's names in curly quotes, as `wording.quoted` does. That is all that
its author need do: the page and the figures isolate what stands between the quotes.
"""

from __future__ import annotations

import re
import unicodedata

ISOLATE, END_ISOLATE = "\u2068", "\u2069"
_MARK, _LEFT_TO_RIGHT, _RIGHT_TO_LEFT, _END = "\u200e", "\u202a", "\u202b", "\u202c"
_UNCLOSED = re.compile(f"([{_LEFT_TO_RIGHT}{_RIGHT_TO_LEFT}])[^{_END}]*$")
# A name may itself hold quotes, and Hebrew has a closing one inside its abbreviations.
QUOTED_NAME = re.compile(r"(?<=“)(?:“[^“”]*”|[^“”]|”(?=\w))*(?=”)")


def has_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in text)


def isolate_names(sentence: str) -> str:
    """The sentence, with Unicode's isolates around each quoted name that needs them."""
    return QUOTED_NAME.sub(
        lambda name: ISOLATE + name[0] + END_ISOLATE if has_right_to_left(name[0]) else name[0],
        sentence,
    )


def embed(name: str) -> str:
    """A name for a figure's text. Matplotlib's font lacks the isolates, but has these marks."""
    if not has_right_to_left(name):
        return name
    kinds = (unicodedata.bidirectional(letter) for letter in name)
    first = next((kind for kind in kinds if kind in ("L", "R", "AL")), "L")
    return f"{_MARK}{_LEFT_TO_RIGHT if first == 'L' else _RIGHT_TO_LEFT}{name}{_END}{_MARK}"


def continue_embeddings(lines: list[str]) -> list[str]:
    """Lines are drawn one by one, so a name that spans several is embedded again in each."""
    complete, opening = [], ""
    for line in lines:
        whole = opening + line
        unclosed = _UNCLOSED.search(whole)
        opening = _MARK + unclosed[1] if unclosed else ""
        complete.append(whole + _END * bool(unclosed))
    return complete
