"""Tables on standard output."""

from collections.abc import Container, Sequence
from unicodedata import category

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_table(
    header: Sequence[str], rows: Sequence, *, label_column_count: int = 1, bold_rows: Container[int] = ()
) -> None:
    """Print text cells without truncation or markup. Left-align the first `label_column_count` columns."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(header):
        table.add_column(name, justify="left" if index < label_column_count else "right")
    for index, row in enumerate(rows):
        cells = [Text(escape_control_characters(cell)) for cell in row]
        table.add_row(*cells, style="bold" if index in bold_rows else None)
    Console(width=10_000).print(table)


def escape_control_characters(text: str) -> str:
    """Escape control characters other than newline, so that a file name cannot inject terminal codes."""
    return "".join(
        repr(character)[1:-1] if category(character) in ("Cc", "Cs") and character != "\n" else character
        for character in text
    )
