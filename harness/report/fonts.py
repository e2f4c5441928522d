"""The figures' typeface, DejaVu Sans, and the width of text in it."""

import functools
import unicodedata
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontProperties, get_font
from matplotlib.ft2font import LoadFlags

from harness.io.storage import replacing

SIZE_PT = 7.5
LATIN = frozenset(map(chr, [*range(0x20, 0x7F), *range(0xA0, 0x180), 0x2013, 0x201C, 0x201D]))


def font_for(text: str, *, bold: bool, size_pt: float) -> FontProperties:
    file = _latin_only(bold) if LATIN.issuperset(text.replace("\n", "")) else _whole(bold)
    return FontProperties(fname=file, weight="bold" if bold else "normal", size=size_pt)


def width_in(text: str, *, bold: bool = False) -> float:
    return sum(_advance_em(character, bold) for character in text) * SIZE_PT / 72


@functools.cache
def _advance_em(character: str, bold: bool) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        # The font lacks these, and draws a box that is wider than a browser's own glyph.
        return 1.2
    font = get_font(_whole(bold))
    font.set_size(72, 72)
    return font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 72


def _whole(bold: bool) -> Path:
    return Path(matplotlib.get_data_path(), "fonts", "ttf", f"DejaVuSans{'-Bold' * bold}.ttf")


@functools.cache
def _latin_only(bold: bool) -> Path:
    """A small copy of the font, made once. Embedding the whole costs more than the rest of a PDF."""
    file = Path(matplotlib.get_cachedir(), f"ota-harness-latin-{_whole(bold).name}")
    if not file.exists():
        from fontTools import subset

        options = subset.Options(layout_features=[], hinting=False, name_IDs=["*"], notdef_outline=True)
        options.drop_tables += ["FFTM", "MATH", "GPOS", "GSUB", "GDEF", "kern"]
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join(LATIN))
        with subset.load_font(_whole(bold), options) as font, replacing(file) as partial:
            subsetter.subset(font)
            font.save(partial)
    return file
