"""The table of a comparison as Markdown, CSV and LaTeX. Users' names are escaped in each."""

import re
from collections.abc import Iterable
from unicodedata import category, normalize

from reidfuse.pipeline.comparison.results import DATASET_COLUMNS, Comparison
from reidfuse.pipeline.runtime.io import format_csv

# An underscore inside a word, and an ampersand that starts no entity, are literal in CommonMark.
MARKDOWN_SPECIAL_PATTERN = re.compile(r"[\\`*\[\]<>|~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
# These need no package and no font encoding.
LATEX_REPLACEMENTS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    "[": "{[}",  # After the previous row's \\, "[" and "*" would be its options.
    "*": "{*}",
    "±": r"$\pm$",
    "–": r"\textendash{}",
}
LATEX_LIGATURE_PATTERN = re.compile(r"([-,])(?=\1)")


def format_markdown(comparison: Comparison) -> str:
    """Return the table in GitHub's Markdown, followed by the notes."""

    def format_row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    header, rows = comparison.format_table()
    lines = [format_row(map(escape_markdown, header)), format_row(["---", *["---:"] * (len(header) - 1)])]
    lines += [format_row([escape_markdown(method), *cells]) for method, *cells in rows]
    lines += ["", *(f"- {escape_markdown(note)}" for note in comparison.format_notes())]
    return "\n".join(lines) + "\n"


def format_comparison_csv(comparison: Comparison) -> str:
    """Return one line for each run, with the keys and the unrounded values of `Comparison.rows`."""
    return format_csv([comparison.rows[0].keys(), *(row.values() for row in comparison.rows)])


def format_latex(comparison: Comparison) -> str:
    r"""Return a ``tabular`` for ``\input``, which needs no package. The notes are comments."""

    def format_row(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    datasets, column_count = comparison.datasets, len(DATASET_COLUMNS)
    lines = [f"% {_replace_control_characters(note)}" for note in comparison.format_notes()]
    lines += [
        rf"\begin{{tabular}}{{l{('|' + 'r' * column_count) * len(datasets)}}}",
        r"\hline",
        format_row(
            ["", *(rf"\multicolumn{{{column_count}}}{{|c}}{{{escape_latex(name)}}}" for name in datasets)]
        ),
        format_row(["Method", *["$p$" if name == "p" else name for name in DATASET_COLUMNS] * len(datasets)]),
        r"\hline",
        *(format_row(map(escape_latex, row)) for row in comparison.format_table()[1]),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def escape_markdown(text: str) -> str:
    """Return `text` as literal inline Markdown on one line."""
    return MARKDOWN_SPECIAL_PATTERN.sub(r"\\\g<0>", _replace_control_characters(text))


def escape_latex(text: str) -> str:
    """Return `text` as literal LaTeX. Letters outside ASCII stay UTF-8, with accents precomposed."""
    characters = normalize("NFC", _replace_control_characters(text))
    escaped_text = "".join(LATEX_REPLACEMENTS.get(character, character) for character in characters)
    return LATEX_LIGATURE_PATTERN.sub(r"\1{\\kern0pt}", escaped_text)


def _replace_control_characters(text: str) -> str:
    return "".join(
        " " if category(character) in ("Cc", "Cs", "Zl", "Zp") else character for character in text
    )
