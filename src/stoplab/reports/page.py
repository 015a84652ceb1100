"""A report: one HTML file that needs no other, runs no script and loads nothing.

write_report("report.html", "Evaluation", [
    Section("Result", [Facts({"Reward": "104.2"}), "A paragraph.", Table(["policy", "reward"], rows)]),
    Section("An episode", [Plot("episode", episode_figure(...), "What the figure shows.")]),
])
"""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from pathlib import Path

from matplotlib.figure import Figure

from stoplab.common.files import write_text, writing
from stoplab.common.version import VERSION
from stoplab.reports import style

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CSS = """
:root { color-scheme: light dark; --ink: #1c2430; --soft: #566070; --line: #d9dee6; --paper: #fff; --tint: #f3f5f8 }
@media screen and (prefers-color-scheme: dark) {
  :root { --ink: #e6eaf0; --soft: #a3adbb; --line: #343d4a; --paper: #14181f; --tint: #1d232d }
}
body { font: 16px/1.55 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 56rem;
  margin: 0 auto; padding: 2rem 1.25rem; overflow-wrap: break-word }
h1 { font-size: 1.9rem; line-height: 1.2 }
h2 { font-size: 1.25rem; margin-top: 2.5rem; padding-bottom: .3rem; border-bottom: 1px solid var(--line) }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem }
nav a, figcaption, caption, footer, dt { color: var(--soft); font-size: .9rem }
dl { display: flex; flex-wrap: wrap; gap: .75rem }
dl div { flex: 1 1 9rem; padding: .7rem 1rem; border-radius: .5rem; background: var(--tint) }
dd { margin: 0; font-size: 1.3rem; font-weight: 600 }
aside { margin: 1rem 0; padding: .7rem 1rem; border-left: 4px solid #e69f00; background: var(--tint) }
figure { margin: 1.5rem 0; overflow-x: auto; break-inside: avoid }
img { display: block; box-sizing: border-box; max-width: 100%; margin: 0 auto .5rem; padding: .5rem;
  border-radius: .5rem; background: #fff }
table { width: 100%; border-collapse: collapse; font-size: .92rem; font-variant-numeric: tabular-nums }
caption { caption-side: bottom; padding-top: .5rem; text-align: left }
th, td { padding: .35rem .6rem; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top }
.number { text-align: right }
footer { margin-top: 3rem }
"""


@dataclass(frozen=True)
class Facts:
    """A few headline figures, by label."""

    values: Mapping[str, object]


@dataclass(frozen=True)
class Note:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    name: str  # of its file, if the figures are saved too
    figure: Figure
    caption: str = ""


Block = str | Facts | Note | Table | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def write_report(path: str | Path, title: str, sections: Sequence[Section], figures: str | None = None) -> list[Path]:
    """Write the report. With `figures` (svg, pdf or png), also save each plot in the folder ``NAME-figures``.

    Returns the paths of the saved figures.
    """
    if figures:
        style.check_format(figures)
    write_text(path, _page(title, sections))
    if not figures:
        return []
    plots = [block for section in sections for block in section.blocks if isinstance(block, Plot)]
    paths = [_figure_folder(Path(path)) / f"{stem}.{figures}" for stem in _file_stems(plot.name for plot in plots)]
    for plot, target in zip(plots, paths, strict=True):
        style.save_figure(plot.figure, target)
    return paths


def report_files(path: Path, figures: str | None) -> list[Path]:
    """What `write_report` may replace. The plots have no names yet, so every figure of that format counts."""
    if not figures:
        return [path]
    style.check_format(figures)
    with writing(path):
        return [path, *(sorted(_figure_folder(path).glob(f"*.{figures}")) or [_figure_folder(path) / "figure"])]


def _figure_folder(report: Path) -> Path:
    return report.with_name(f"{report.stem}-figures")


def _file_stems(names: Iterable[str]) -> list[str]:
    """Names that stay inside the folder and differ from each other, whatever a user called a channel."""
    stems: list[str] = []
    for name in names:
        stem = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "figure"
        while stem in stems:
            stem += f"-{len(stems) + 1}"
        stems.append(stem)
    return stems


def _page(title: str, sections: Sequence[Section]) -> str:
    links = "".join(f'<a href="#s{at}">{escape(section.title)}</a>' for at, section in enumerate(sections))
    body = "\n".join(
        f'<section id="s{at}"><h2>{escape(section.title)}</h2>\n{"".join(map(_block, section.blocks))}</section>'
        for at, section in enumerate(sections)
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(title)}</title>
<style>{_CSS}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{f"<nav>{links}</nav>" if len(sections) > 3 else ""}
{body}
<footer>Written by Stoplab {VERSION}.</footer>
</body>
</html>
"""


def _block(block: Block) -> str:
    match block:
        case Facts(values):
            pairs = (f"<div><dt>{escape(label)}</dt><dd>{_text(value)}</dd></div>" for label, value in values.items())
            return f"<dl>{''.join(pairs)}</dl>\n"
        case Note(text):
            return f"<aside>{escape(text)}</aside>\n"
        case Table():
            return _table(block)
        case Plot(name, figure, caption):
            # As an image, the figure can run nothing and its ids cannot clash with another's.
            source = "data:image/svg+xml;base64," + base64.b64encode(style.render(figure, "svg")).decode()
            image = f'<img alt="{escape(caption or name)}" src="{source}">'
            return f"<figure>{image}<figcaption>{escape(caption)}</figcaption></figure>\n"
    return f"<p>{escape(block)}</p>\n"


def _table(table: Table) -> str:
    rows = [[_text(cell) for cell in row] for row in table.rows]
    numeric = [all(re.match(r"[-−+–]?(\d|$)", row[at]) for row in rows) for at in range(len(table.header))]

    def line(tag: str, cells: Iterable[str]) -> str:
        openings = (f'<{tag} class="number">' if number else f"<{tag}>" for number in numeric)
        return f"<tr>{''.join(f'{opening}{cell}</{tag}>' for opening, cell in zip(openings, cells, strict=True))}</tr>"

    caption = f"<caption>{escape(table.caption)}</caption>" if table.caption else ""
    head, body = line("th", map(escape, table.header)), "\n".join(line("td", row) for row in rows)
    return f"<figure><table>{caption}<thead>{head}</thead><tbody>\n{body}</tbody></table></figure>\n"


def _text(value: object) -> str:
    """A value as escaped text: a dash for None or NaN, and about four digits of a float."""
    if value is None or value != value:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return f"{float(value):,.0f}" if abs(float(value)) >= 1000 else f"{float(value):.4g}"
    return escape(str(value))
