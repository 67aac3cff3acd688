"""Fonts for the letters that Matplotlib's default font lacks, such as those of Japanese."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text


def _lacking(letters: Iterable[str], font_file: str) -> frozenset[str]:
    font = get_font(font_file)
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


def _installed() -> tuple[tuple[str, str], ...]:
    """The file and family of each upright font, those without serifs first."""
    families: dict[str, str] = {}
    for font in fontManager.ttflist:
        # Matplotlib's last resort has a placeholder for every letter.
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name:
            families.setdefault(font.fname, font.name)
    return tuple(sorted(families.items(), key=lambda pair: ("Sans" not in pair[1], pair)))


@lru_cache(maxsize=64)
def _families_with(letters: frozenset[str], installed: tuple[tuple[str, str], ...]) -> list[str]:
    """Few families that have the letters between them."""
    lacks = {family: _lacking(letters, file) for file, family in installed}
    families: list[str] = []
    while True:
        best = min(lacks, key=lambda family: len(lacks[family] & letters))
        if letters <= lacks[best]:
            return families
        families.append(best)
        letters &= lacks[best]


def add_fallback_fonts(texts: Iterable[Text]) -> None:
    """Each text keeps its font, and takes the letters that it lacks from other installed ones."""
    lacking = {
        text: letters
        for text in texts
        if not text.get_text().isascii()
        and (letters := _lacking(text.get_text(), findfont(text.get_fontproperties())) - {"\n"})
    }
    if lacking:
        families = _families_with(frozenset().union(*lacking.values()), _installed())
        for text in lacking:
            text.set_fontfamily([*text.get_fontfamily(), *families])
