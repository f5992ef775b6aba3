"""A report as sections of blocks, and its HTML. The template escapes all that it is given."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import TYPE_CHECKING

from detval.display.table import printable, shown
from detval.reporting.blocks import Block
from detval.reporting.marks import ROLES
from detval.runtime.output import PathLike, write_text
from detval.version import __version__

if TYPE_CHECKING:
    from detval.workflows.compare import Comparison

# In the order in which they run.
_SCRIPTS = ("page.js", "tables.js", "pictures.js", "views.js", "thresholds.js")
_STYLES = ("page.css", "charts.css", "pictures.css")


@dataclass(frozen=True)
class Section:
    name: str  # In the list of contents, and as the anchor.
    title: str
    lead: str
    blocks: Sequence[Block | None]  # None is skipped, and so is a section with nothing else.


@dataclass(frozen=True, eq=False)
class Page:
    """`comparison` is the ranking behind a report on several checkpoints."""

    title: str
    subtitle: str
    warnings: list[str]
    sections: list[Section]
    data: Mapping[str, object] = field(default_factory=dict, repr=False)  # What the script shows, as JSON values.
    comparison: "Comparison | None" = None
    input_files: frozenset[str] = frozenset()  # Saving never replaces them.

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
        environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
        script, styles = ("\n".join(texts[name] for name in names) for names in (_SCRIPTS, _STYLES))
        # The page's policy admits this one script and no request, so even a slip in escaping could run nothing.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        sections = [section for section in self.sections if any(section.blocks)]
        return environment.get_template("page.html").render(
            page=self, roles=ROLES, sections=sections, script=script, styles=styles, digest=digest, version=__version__
        )

    def save(self, path: PathLike) -> "Page":
        write_text(path, self.html(), self.input_files)
        return self
