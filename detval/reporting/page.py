"""A report as sections of blocks, and its HTML. The template escapes all that it is given, except plots."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from detval.display.table import Table, printable, shown
from detval.runtime.output import PathLike, write_text
from detval.version import __version__


@dataclass(frozen=True)
class Numbers:
    """Headline figures. The table's rows are a name, a value and perhaps an interval."""

    table: Table
    first: str  # The name of the one to show large.
    rules: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class TableBlock:
    table: Table
    bars: str = ""  # The heading of a column of shares to draw bars in.
    is_folded: bool = False
    is_half: bool = False  # Narrow enough to stand beside another block.


@dataclass(frozen=True)
class Figure:
    svg: str
    caption: str
    is_half: bool = True


@dataclass(frozen=True)
class Section:
    name: str  # In the list of contents, and as the anchor.
    title: str
    lead: str
    blocks: Sequence[Any]  # Those above, or a Gallery. None is skipped.


@dataclass(frozen=True, eq=False)
class Page:
    title: str
    subtitle: str
    warnings: list[str]
    sections: list[Section]

    def html(self) -> str:
        import jinja2

        folder = files("detval.reporting") / "templates"
        texts = {entry.name: entry.read_text("utf-8") for entry in folder.iterdir() if entry.is_file()}
        environment = jinja2.Environment(
            loader=jinja2.DictLoader(texts),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
            undefined=jinja2.StrictUndefined,
        )
        environment.filters.update(shown=shown, printable=printable, kind=lambda block: type(block).__name__)
        # The page's policy admits this one script and no request, so even a slip in escaping could run nothing.
        digest = base64.b64encode(hashlib.sha256(texts["report.js"].encode()).digest()).decode()
        sections = [section for section in self.sections if any(section.blocks)]
        return environment.get_template("page.html").render(
            page=self, sections=sections, files=texts, digest=digest, version=__version__
        )

    def save(self, path: PathLike, inputs: Iterable[str] = ()) -> "Page":
        """`inputs` are files that it may not replace."""
        write_text(path, self.html(), inputs)
        return self
