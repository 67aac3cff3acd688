"""Measure, wrap and shorten text in any script. Widths are in ems: multiples of the font size.

Widths come from the font that Matplotlib ships, and from Unicode for the letters that it lacks, so
text breaks in the same places on every machine. A *cluster* is a letter with its combining marks,
or one emoji. It is never divided.
"""

from __future__ import annotations

import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, groupby
from os.path import commonprefix
from pathlib import Path
from string import ascii_uppercase

from matplotlib import get_data_path
from matplotlib.font_manager import get_font

from hornbeam.diagnostics.wording import printable
from hornbeam.plot.direction import continue_embeddings, embed, has_right_to_left

LINE_HEIGHT = 1.2
_JOINER, _EMOJI_STYLE = "\u200d", "\ufe0f"
_EMOJI_WIDTH, _WIDE_WIDTH, _UNKNOWN_WIDTH, _NARROWEST_WIDTH = 1.3, 1.02, 0.85, 0.25
_MAY_END_LINE = frozenset("_-/\\|,;:")
_NEVER_ENDS_LINE = ("Ps", "Pi")
# Closing brackets, stops, and such as the Japanese mark of a long vowel.
_NEVER_STARTS_LINE = ("Pe", "Pf", "Po", "Pc", "Lm")


def _is_wide(letter: str) -> bool:
    return unicodedata.east_asian_width(letter) in "WF"


@cache
def _letter_width(letter: str, is_bold: bool) -> float:
    category = unicodedata.category(letter)
    if letter == _EMOJI_STYLE:  # It turns the symbol before it into a wider picture.
        return _EMOJI_WIDTH / 2
    if category in ("Mn", "Me", "Cf"):
        return 0.0
    if _is_wide(letter):
        return _EMOJI_WIDTH if category == "So" else _WIDE_WIDTH
    name = "DejaVuSans-Bold.ttf" if is_bold else "DejaVuSans.ttf"
    font = get_font(Path(get_data_path(), "fonts", "ttf", name))
    font.set_size(100, 72)
    if not font.get_char_index(ord(letter)):
        return _UNKNOWN_WIDTH
    return font.load_char(ord(letter)).linearHoriAdvance / 2**16 / 100


def width(text: str, is_bold: bool = False) -> float:
    """The width of the widest line."""
    lines = text.split("\n")
    return max(sum(_letter_width(letter, is_bold) for letter in line) for line in lines)


def _look(text: str) -> str:
    """Equal for texts that a reader cannot tell apart."""
    composed = unicodedata.normalize("NFC", text)
    return "".join(letter for letter in composed if unicodedata.category(letter) != "Cf")


def count_lines(text: str) -> int:
    return text.count("\n") + 1


def _is_half_flag(cluster: str) -> bool:
    return len(cluster) == 1 and "\U0001f1e6" <= cluster <= "\U0001f1ff"


def _clusters(text: str) -> list[str]:
    clusters: list[str] = []
    for letter in text:
        if clusters and (
            unicodedata.category(letter) in ("Mn", "Mc", "Me", "Cf")
            or "\U0001f3fb" <= letter <= "\U0001f3ff"  # A skin tone.
            or clusters[-1].endswith(_JOINER)
            or (_is_half_flag(letter) and _is_half_flag(clusters[-1]))
        ):
            clusters[-1] += letter
        else:
            clusters.append(letter)
    return clusters


def _may_break(before: str, after: str) -> bool:
    if " " in (before, after):
        return before == " "
    if unicodedata.category(before) in _NEVER_ENDS_LINE:
        return False
    if unicodedata.category(after) in _NEVER_STARTS_LINE:
        return False
    if before in _MAY_END_LINE:
        return before == "_" or not after.isdigit()  # 1,234 and 12:30 stay whole.
    is_camel_case = before.islower() and after.isupper()
    return is_camel_case or _is_wide(before) or _is_wide(after)


@lru_cache(maxsize=256)
def words(text: str) -> tuple[str, ...]:
    """The pieces between the places where a line may well end, each with its trailing space."""
    pieces, before = [""], ""
    for cluster in _clusters(text):
        if before and _may_break(before, cluster[0]):
            pieces.append("")
        pieces[-1] += cluster
        before = cluster[0]
    return tuple(pieces)


def _fill(pieces: Sequence[str], ems: float, is_bold: bool) -> list[str]:
    lines, used = [""], 0.0
    for piece in pieces:
        if used and piece.strip() and used + width(piece.rstrip(), is_bold) > ems:
            lines.append("")
            used = 0.0
        lines[-1] += piece
        used += width(piece, is_bold)
    return [line.rstrip() for line in lines]


def wrap(text: str, ems: float, is_bold: bool = False) -> list[str]:
    """The fewest lines no wider than `ems`, of about equal width. A word too wide is divided."""
    total = width(text, is_bold)
    if total <= ems:
        return [text]
    pieces = [
        piece
        for word in words(text)
        for piece in (_clusters(word) if width(word.rstrip(), is_bold) > ems else [word])
    ]
    lines = _fill(pieces, ems, is_bold)
    even = _fill(pieces, min(total / len(lines) + 2, ems), is_bold)
    return continue_embeddings(even if len(even) == len(lines) else lines)


def _shorten(name: str, others: Sequence[str], ems: float, most_lines: int, is_bold: bool) -> str:
    """As much as fits of the start, the end, and the places where it departs from the others."""
    most_clusters = int(ems * most_lines / _NARROWEST_WIDTH)

    def fits(text: str) -> bool:
        is_small = width(text, is_bold) <= ems * most_lines
        return is_small and len(wrap(text, ems, is_bold)) <= most_lines

    if fits(name):
        return name
    clusters = _clusters(name)
    shared = {commonprefix([name, other]) for other in others if other != name}  # noqa: RUF071
    departures = [len(_clusters(start)) for start in shared]
    word_ends = list(accumulate((len(_clusters(word)) for word in words(name)), initial=0))

    def passage(start: int, end: int, slack: int) -> str:
        """It gives up a little at either side to have whole words."""
        later = word_ends[bisect_left(word_ends, start)]
        earlier = word_ends[bisect_right(word_ends, end) - 1]
        start = later if later - start <= slack else start
        end = earlier if end - earlier <= slack else end
        return " " * (start > 0 and clusters[start - 1] == " ") + "".join(clusters[start:end])

    def excerpt(reach: int, places: Sequence[int]) -> str:
        kept = {*range(2 * reach), *range(len(clusters) - reach, len(clusters))}
        kept.update(*(range(place - reach // 2, place + reach) for place in places))
        order = sorted(at for at in kept if 0 <= at < len(clusters))
        groups = groupby(enumerate(order), key=lambda pair: pair[1] - pair[0])
        runs = [[at for _, at in group] for _, group in groups]
        return "…".join(passage(run[0], run[-1] + 1, reach // 2) for run in runs)

    places = departures if fits(excerpt(2, departures)) else []
    reaches = range(2, most_clusters // 3)
    n_fitting = bisect_left(reaches, True, key=lambda reach: not fits(excerpt(reach, places)))
    return excerpt(n_fitting + 1, places)


def shorten(names: Sequence[str], ems: float, most_lines: int, is_bold: bool = False) -> list[str]:
    """Each name, printable and cut so that it wraps into `most_lines`.

    Different names stay different: any that would still look alike are numbered.
    """
    plain = {name: " ".join(printable(name, None).split()) for name in names}
    others = list(plain.values())
    short = {name: _shorten(plain[name], others, ems, most_lines, is_bold) for name in plain}
    looks = {name: _look(text) for name, text in short.items()}
    counts, seen = Counter(looks.values()), Counter[str]()
    for name, look in looks.items():
        if counts[look] > 1:
            seen[look] += 1
            numbered = f"{plain[name]} #{seen[look]}"
            short[name] = _shorten(numbered, [], ems, most_lines, is_bold)
    return [short[name] for name in names]


def wrap_names(
    names: Sequence[str], ems: float, most_lines: int, is_bold: bool = False
) -> list[str]:
    """Distinct labels, with a line break between their lines."""
    short = shorten(names, ems, most_lines, is_bold)
    return ["\n".join(wrap(embed(name), ems, is_bold)) for name in short]


def join_or_stack(label: str, rest: str, ems: float, is_bold: bool = False) -> list[str]:
    """The lines of a wrapped label, with `rest` on the last of them if it fits, or else below."""
    *lines, last = label.split("\n")
    if width(f"{last} {rest}", is_bold) <= ems and not (lines and has_right_to_left(last)):
        return [*lines, f"{last} {rest}".rstrip()]
    return [*lines, last, *wrap(rest, ems, is_bold)]


def wrap_conditions(conditions: Sequence[Sequence[str]], ems: float, most_lines: int) -> list[str]:
    """Label each (name, relation, value): on one line if it fits, or with the name above."""
    labels = []
    wrapped = wrap_names([name for name, _, _ in conditions], ems, max(2 * most_lines // 3, 1))
    for name, (_, relation, value) in zip(wrapped, conditions, strict=True):
        n_lines = max(most_lines - count_lines(name), 1)
        value_width = ems - width(f"{relation} ") / n_lines
        rest = f"{relation} {embed(shorten([value], value_width, n_lines)[0])}".strip()
        labels.append("\n".join(join_or_stack(name, rest, ems)))
    return labels


def key_letter(at: int) -> str:
    """A, B, … Z, A2, B2, … to stand for names that are too long to repeat."""
    turn, place = divmod(at, len(ascii_uppercase))
    return ascii_uppercase[place] + (str(turn + 1) if turn else "")


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is, and does not read as mathematics."""
    return text.replace("$", r"\$")
