"""A report as one HTML file that works offline and prints well."""

from base64 import b64encode
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from reidfuse.data.utils.files import write_bytes
from reidfuse.pipeline.report.figures import render_figure
from reidfuse.pipeline.runtime.io import PathLike, write_text

BASE_TEMPLATE = Path(__file__).with_name("page.html")


class Page:
    """An HTML page that is built by appending blocks. All text is escaped."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title, self.subtitle = title, subtitle
        self._blocks: list[dict[str, Any]] = []
        self._files: dict[str, bytes] = {}

    def add_heading(self, text: str) -> None:
        """Add a section heading."""
        self._blocks.append({"kind": "heading", "text": text})

    def add_text(self, text: str) -> None:
        """Add a paragraph."""
        self._blocks.append({"kind": "text", "text": text})

    def add_list(self, entries: Sequence[str]) -> None:
        """Add a list."""
        self._blocks.append({"kind": "list", "entries": entries})

    def add_table(
        self,
        header: Sequence[str],
        rows: Sequence,
        *,
        label_column_count: int = 1,
        bold_rows: Container[int] = (),
    ) -> None:
        """Add a text table. The first `label_column_count` columns are left-aligned, the rest right."""
        style = {"label_column_count": label_column_count, "bold_rows": bold_rows}
        self._blocks.append({"kind": "table", "header": header, "rows": rows, **style})

    def add_figure(self, figure: Figure, caption: str, file_name: str | None = None) -> None:
        """Embed a figure and, given `file_name`, also write it to the report's directory."""
        png_bytes = render_figure(figure)
        if file_name is not None:
            self._files[file_name] = png_bytes
        width, encoded_png = round(100 * figure.get_figwidth()), b64encode(png_bytes).decode()
        self._blocks.append({"kind": "figure", "data": encoded_png, "text": caption, "width": width})

    def write(self, output_directory: PathLike) -> None:
        """Write ``report.html`` and the named figures."""
        for file_name, png_bytes in self._files.items():
            write_bytes(Path(output_directory, file_name), png_bytes)
        html = render_template(BASE_TEMPLATE, title=self.title, subtitle=self.subtitle, blocks=self._blocks)
        write_text(Path(output_directory, "report.html"), html)


def render_template(path: Path, **variables: object) -> str:
    """Render the Jinja template at `path`, which may extend `BASE_TEMPLATE`. All text is escaped."""
    loader = FileSystemLoader([path.parent, BASE_TEMPLATE.parent])
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.get_template(path.name).render(variables)
