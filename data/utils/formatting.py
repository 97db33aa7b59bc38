"""Format counts and lists for notes and errors."""

from collections.abc import Iterable


def format_count(item_count: int, noun: str) -> str:
    """Return "1 image", "1,264 images" or "632 people"."""
    plural_noun = {"person": "people", "box": "boxes"}.get(noun, f"{noun}s")
    return f"{item_count:,} {noun if item_count == 1 else plural_noun}"


def format_labels(labels: Iterable[object], max_count: int = 4) -> str:
    """Quote the first `max_count` distinct labels, followed by the count of the remaining labels."""
    distinct_labels = list(dict.fromkeys(map(str, labels)))
    quoted_labels = ", ".join(map(repr, distinct_labels[:max_count])) or "none"
    omitted_count = len(distinct_labels) - max_count
    return f"{quoted_labels} and {omitted_count:,} more" if omitted_count > 0 else quoted_labels


def format_skip_note(file_names: list[str], reason: str) -> list[str]:
    """Return a note that counts skipped files and quotes the first three, or [] if `file_names` is empty."""
    formatted_file_count = format_count(len(file_names), "file")
    return [f"Skipped {formatted_file_count} {reason}: {format_labels(file_names, 3)}."] if file_names else []


def format_size(byte_count: float) -> str:
    """Return "12 bytes", "3.4 kB", "78.0 MB" or "8.5 GB"."""
    for unit, factor in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if byte_count >= factor:
            return f"{byte_count / factor:,.1f} {unit}"
    return format_count(int(byte_count), "byte")
