"""Fonts for the letters that Matplotlib's own lacks, such as those of Japanese."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text


def _lacking(letters: Iterable[str], properties: FontProperties) -> frozenset[str]:
    font = get_font(findfont(properties))
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))


@lru_cache(maxsize=64)
def _families_with(letters: frozenset[str], installed: frozenset[str]) -> list[str]:
    families: list[str] = []
    for family in sorted(installed, key=lambda name: ("Sans" not in name, len(name), name)):
        if not letters:
            break
        if (left := _lacking(letters, FontProperties([family]))) != letters:
            families, letters = [*families, family], left
    return families


def add_fallback_fonts(texts: Iterable[Text]) -> None:
    """Each text keeps its font, and takes the letters that it lacks from other installed ones."""
    unusual = [text for text in texts if not text.get_text().isascii()]
    lacking = [_lacking(text.get_text(), text.get_fontproperties()) - {"\n"} for text in unusual]
    # Matplotlib's last resort has a placeholder for every letter.
    installed = {
        font.name
        for font in fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and not font.name.startswith("Last Resort")
    }
    families = _families_with(frozenset().union(*lacking), frozenset(installed))
    for text, letters in zip(unusual, lacking, strict=True):
        if letters:
            text.set_fontfamily([*text.get_fontfamily(), *families])
