"""``reidfuse cache``: the stored descriptors."""

from typing import Annotated, Literal

from typer import Argument

from reidfuse.pipeline.cli import options


def manage_cache(
    action: Annotated[Literal["info", "clear"], Argument()], cache: options.Cache = None
) -> None:
    """Show or clear the descriptor cache."""
    from reidfuse.pipeline.runtime.cache import FeatureCache

    feature_cache = FeatureCache(cache)
    entry_count, size_bytes = feature_cache.get_usage()
    if action == "info":
        limit_gb = feature_cache.max_bytes / 1e9
        usage = _format_usage(entry_count, size_bytes)
        print(f"{feature_cache.directory}: {usage} of at most {limit_gb:.0f} GB.")
        return
    feature_cache.clear()
    remaining_count, remaining_bytes = feature_cache.get_usage()
    removed_usage = _format_usage(max(0, entry_count - remaining_count), max(0, size_bytes - remaining_bytes))
    print(f"Removed {removed_usage}, from {feature_cache.directory}.")
    if remaining_count:
        print(
            f"In use or write-protected, and not removed: {_format_usage(remaining_count, remaining_bytes)}."
        )


def _format_usage(entry_count: int, size_bytes: int) -> str:
    return f"{entry_count:,} descriptors, {size_bytes / 1e6:,.1f} MB"
