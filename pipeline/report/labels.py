"""Users' names as text in figures: font fallback, escaping and wrapping."""

import hashlib
import textwrap
from contextlib import suppress
from functools import cache
from unicodedata import east_asian_width

from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font

LINE_LENGTH, MAX_LINE_COUNT = 10, 4
LEGEND_LINE_LENGTH = 40


def escape_label(label: str) -> str:
    """Escape mathtext in `label`, and write a character that no installed font has as its code point."""
    return _replace_missing_glyphs(label).replace("$", r"\$")


def format_legend_label(label: str) -> str:
    """Return the result of `escape_label` in lines of at most `LEGEND_LINE_LENGTH` characters."""
    return escape_label(textwrap.fill(_replace_missing_glyphs(label), LEGEND_LINE_LENGTH))


def wrap_label(label: str) -> list[str]:
    """Return `label` as short lines. If it must be truncated, the last line is a hash of all of it."""
    text = _replace_missing_glyphs(label)
    has_wide_characters = any(east_asian_width(character) in "WF" for character in text)
    lines = textwrap.wrap(text, LINE_LENGTH // 2 if has_wide_characters else LINE_LENGTH)
    if len(lines) <= MAX_LINE_COUNT:
        return lines
    digest = hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()
    return [*lines[: MAX_LINE_COUNT - 2], f"…{lines[-1][1 - LINE_LENGTH :]}", f"#{digest[:6]}"]


def find_fallback_families(text: str) -> list[str]:
    """Return the installed font families that supply the characters of `text` that the default font lacks."""
    return list(dict.fromkeys(family for character in text if (family := _find_family(character))))


def _replace_missing_glyphs(label: str) -> str:
    replacements = [
        character if character == "\n" or _find_family(character) is not None else f" U+{ord(character):04X} "
        for character in label
    ]
    return "".join(replacements).replace("  U+", " U+").strip(" ")


@cache
def _find_family(character: str) -> str | None:
    """Return a font family that has `character`: "" for the default one, or None if there is none."""
    if not character.isprintable():
        return None
    if ord(character) in _read_code_points(findfont(FontProperties())):
        return ""
    for font_entry in sorted(fontManager.ttflist, key=lambda font_entry: font_entry.name):
        # The Last Resort font draws one placeholder for all characters of a script.
        is_candidate = "lastresort" not in font_entry.name.replace(" ", "").lower()
        if is_candidate and ord(character) in _read_code_points(font_entry.fname):
            # `findfont` may select another style of the family.
            selected_path = findfont(FontProperties(family=[font_entry.name]))
            if ord(character) in _read_code_points(selected_path):
                return font_entry.name
    return None


@cache
def _read_code_points(font_path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # The font was uninstalled, or is corrupt.
        return frozenset(FT2Font(font_path).get_charmap())
    return frozenset()
