"""The configuration of an evaluation as tables, with file names in place of absolute paths."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reidfuse.pipeline.evaluation.results import Evaluation
from reidfuse.pipeline.presets.schema import Feature, Group
from reidfuse.pipeline.report.page import Page

KEYS_WITH_COLUMNS = ("name", "feature", "learner", "extractor")


def add_configuration(page: Page, evaluation: Evaluation) -> None:
    """Add the options, the preset's groups and features, the times and the versions to `page`."""
    options = dict(evaluation.configuration)
    preset = dict(options.pop("preset"))
    groups, features = preset.pop("groups"), preset.pop("features")
    options |= {"preset": preset.pop("name")} | preset
    page.add_heading("Configuration")
    option_rows = [[key, format_value(value)] for key, value in options.items() if value not in (None, "")]
    page.add_table(["Option", "Value"], option_rows, label_column_count=2)
    group_rows = [_format_group_row(group) for group in groups]
    page.add_table(["Group", "Features", "Learner", "Settings"], group_rows, label_column_count=4)
    if features:
        feature_rows = [_format_feature_row(name, feature) for name, feature in features.items()]
        page.add_table(["Feature", "Extractor", "Settings"], feature_rows, label_column_count=3)
    page.add_table(["Stage", "Seconds"], [[key, f"{value:.1f}"] for key, value in evaluation.seconds.items()])
    page.add_text(
        f"Versions: {', '.join(f'{name} {version}' for name, version in evaluation.versions.items())}."
    )


def format_value(value: object) -> str:
    """Return a JSON value as text.

    Examples
    --------
    >>> format_value({"model": str(Path.home() / "net.onnx"), "mirror": True, "sizes": [1, 2.5]})
    'model: net.onnx; mirror: yes; sizes: 1, 2.5'
    """
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {format_value(element)}" for key, element in value.items())
    if isinstance(value, list):
        return ", ".join(map(format_value, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else str(value)


def _format_group_row(group: Mapping[str, Any]) -> list[str]:
    feature_names = format_value(group["feature"])
    settings = _format_settings(group, Group)
    return [group["name"] or feature_names, feature_names, group["learner"], settings]


def _format_feature_row(name: str, feature: Mapping[str, Any]) -> list[str]:
    return [name, feature["extractor"] or name, _format_settings(feature, Feature)]


def _format_settings(field_values: Mapping[str, Any], schema: type[Group | Feature]) -> str:
    """Format the `field_values` that have no column and differ from the defaults of `schema`."""
    settings: dict[str, Any] = {}
    for key, value in field_values.items():
        if key not in KEYS_WITH_COLUMNS and value != schema.model_fields[key].default:
            settings |= value if isinstance(value, Mapping) else {key: value}
    return format_value(settings)
