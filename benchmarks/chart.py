"""The rows that have peers, as an SVG: a panel of bars for each, on a linear scale of its own."""

from html import escape

from benchmarks import figures
from benchmarks.figures import Figure
from benchmarks.results import CAPD, FLOOR, Results
from benchmarks.rows import BESIDE_PEERS, Row

TITLE = "Medians of capd, its peers and the floors"

_MARGIN, _PANEL, _LABEL, _BAR = 20, 450, 160, 185  # widths
_LINE, _HEADING, _GAP = 19, 22, 16  # heights
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 13px; font-weight: 600 }
.note { font-size: 11px; font-weight: 400; fill: #59636e }
.capd { fill: #0969da } .beside { fill: #8ec2ff } .peer { fill: #818b98 } .floor { fill: #d1d9e0 }
"""


def svg(results: Results) -> str:
    panels = [(row, bars) for row in BESIDE_PEERS if len(bars := _bars(row, results)) > 1]
    parts, top = [], _MARGIN
    for first in range(0, len(panels), 2):
        pair = panels[first : first + 2]
        for column, (row, bars) in enumerate(pair):
            left = _MARGIN + column * _PANEL
            parts += [f'<g transform="translate({left} {top})">', *_panel(row, bars), "</g>"]
        top += _HEADING + _LINE * max(len(bars) for _, bars in pair) + _GAP
    size = f'width="{2 * _PANEL + _MARGIN}" height="{top}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">',
            f"<title>{TITLE}</title>",
            f"<style>{_STYLE}</style>",
            f'<rect {size} rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _bars(row: Row, results: Results) -> list[Figure]:
    return [*figures.ours(row, results), *figures.peers(row, results), *figures.floor(row, results)]


def _panel(row: Row, bars: list[Figure]) -> list[str]:
    better = "more" if row.unit.higher_is_better else "less"
    note = f'<tspan class="note" dx="8">{better} is better</tspan>'
    parts = [f'<text class="title" y="12">{escape(row.title.replace("`", ""))}{note}</text>']
    longest = max(bar.median for bar in bars)
    for place, bar in enumerate(bars):
        top, width = _HEADING + place * _LINE, max(1.5, _BAR * bar.median / longest)
        label = bar.label if bar.product == CAPD else bar.product
        parts += [
            f'<text x="{_LABEL - 8}" y="{top + 11}" text-anchor="end">{escape(label)}</text>',
            f'<rect class="{_kind(bar)}" x="{_LABEL}" y="{top}" width="{width:.1f}" height="14"/>',
            f'<text x="{_LABEL + width + 6:.1f}" y="{top + 11}">{bar.text}</text>',
        ]
    return parts


def _kind(bar: Figure) -> str:
    if bar.product == CAPD:
        return "beside" if bar.setting else "capd"
    return "floor" if bar.product == FLOOR else "peer"
