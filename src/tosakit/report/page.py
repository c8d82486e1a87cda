"""The parts of a self-contained HTML page. Every text that they are given is escaped."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from typing import Any

from tosakit.judge.heat_map import LEVELS
from tosakit.judge.verdict import Finding
from tosakit.report.text import markup_text as text

_HEAT_MAP_HEIGHT, _HEAT_MAP_WIDTH = 260, 440
_LARGEST_CELL_PIXELS = 28


def page(title: str, subtitle: str, body: Iterable[str], script: str = "") -> Iterator[str]:
    """A page that can load nothing from elsewhere, and run no script but `script`."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    yield (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}; '
        f"script-src 'sha256-{digest}'\">"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{text(title)}</title><style>{asset('page.css')}</style></head><body>\n"
        f'<header><h1>{text(title)}</h1><p class="subtitle">{text(subtitle)}</p></header>\n'
    )
    yield from body
    yield f"<script>{script}</script></body></html>\n"


def asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def code_block(heading: str, lines: Iterable[str]) -> str:
    """A heading and lines of fixed-width text, or nothing if there are none."""
    content = text("\n".join(lines))
    return f"<h4>{text(heading)}</h4><pre>{content}</pre>" if content else ""


def finding_block(finding: Finding) -> str:
    """The verdict on a tensor, with its worst elements and its heat map."""
    notes = "".join(f'<p class="note">{text(note)}</p>' for note in finding.notes)
    parts = _misses(finding) + (_heat_map(finding.heat_map) if finding.heat_map else "")
    return f'<h4>{text(finding.headline)}</h4>{notes}<div class="finding">{parts}</div>'


def _misses(finding: Finding) -> str:
    if not finding.worst:
        return ""
    heads = "".join(f"<th>{each}</th>" for each in ("element", "got", "expected", "error", "bound"))
    rows = (
        (str(list(miss.index)), miss.actual, miss.expected, miss.error, miss.bound)
        for miss in finding.worst
    )
    cells = ("".join(f"<td>{text(cell)}</td>" for cell in row) for row in rows)
    return f'<table class="numbers"><tr>{heads}</tr><tr>{"</tr><tr>".join(cells)}</tr></table>'


def _pixels(cells: int, most: int) -> int:
    """The length of a side on which every cell has the same whole number of pixels."""
    return cells * min(most // cells, _LARGEST_CELL_PIXELS)


def _heat_map(heat_map: Mapping[str, Any]) -> str:
    height = _pixels(heat_map["rows"], _HEAT_MAP_HEIGHT)
    width = _pixels(heat_map["columns"], _HEAT_MAP_WIDTH)
    key = "".join(
        f'<li><i style="background:{colour}"></i>{words}</li>' for colour, words in LEVELS
    )
    return (
        f'<figure><div><img alt="Heat map of the errors" src="{text(heat_map["image"])}" '
        f'width="{width}" height="{height}"><figcaption>{text(heat_map["caption"])}</figcaption>'
        f'</div><ul class="key">{key}</ul></figure>'
    )
