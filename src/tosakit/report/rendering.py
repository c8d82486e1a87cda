"""Pages and XML from Jinja2 templates. Every value that a template prints is escaped."""

import base64
import hashlib
from collections.abc import Iterator

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tosakit.errors import printable
from tosakit.judge.heat_map import LEVELS

_LINE_BREAK = Markup("&#10;")  # a plain one would become a space in an XML attribute


def render(package: str, template: str, /, **values: object) -> Iterator[str]:
    """A template of the package's `templates` folder, a piece at a time.

    It may extend `page.html` and import the macros of `parts.html`.
    """
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("tosakit.report")])
    environment = Environment(
        loader=loader,
        autoescape=True,
        finalize=_as_markup,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"sha256": _sha256, "thousands": "{:,}".format}
    environment.globals |= {
        "asset": lambda name: Markup(loader.get_source(environment, name)[0]),
        "heat_levels": LEVELS,
    }
    return environment.get_template(template).generate(values)


def _as_markup(value: object) -> Markup:
    """Escaping alone would let control characters through, which XML cannot hold."""
    if isinstance(value, Markup):
        return value
    return _LINE_BREAK.join(map(printable, str(value).splitlines()))


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
