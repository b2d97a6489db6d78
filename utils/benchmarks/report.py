"""The results of a race, as a Markdown table and as an SVG chart."""

import html
import math
import re
import statistics

from engines import ENGINES

# For each engine, the seconds that a call takes or the reason that it has no time.
Row = dict[str, float | str]

COLOURS = {"onnxruntime": "#0072b2", "openvino": "#e69f00", "tvm": "#009e73", "iree": "#cc79a7"}


def peers_of(rows: dict[str, Row]) -> list[str]:
    return [engine for engine in next(iter(rows.values())) if engine != "plait"]


def speed_up(row: Row, peer: str) -> float | None:
    ours, theirs = row["plait"], row[peer]
    return None if isinstance(ours, str) or isinstance(theirs, str) else theirs / ours


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 0.1 else f"{seconds * 1e3:.0f}"


def cell(row: Row, engine: str) -> str:
    seconds = row[engine]
    if isinstance(seconds, str):
        return seconds
    text = milliseconds(seconds)
    ratio = speed_up(row, engine)
    return text if engine == "plait" or ratio is None else f"{text} ({ratio:.2f}x)"


def mean_cell(rows: dict[str, Row], peer: str) -> str:
    ratios = [ratio for row in rows.values() if (ratio := speed_up(row, peer))]
    return f"{statistics.geometric_mean(ratios):.2f}x over {len(ratios)}" if ratios else ""


def printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in name)


def table(rows: dict[str, Row], caption: str) -> str:
    engines = ["plait", *peers_of(rows)]
    lines = [
        ["Model", *(ENGINES[engine].title for engine in engines)],
        ["---", *("---:" for _ in engines)],
    ]
    for name, row in rows.items():
        text = re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(name))
        lines.append([text, *(cell(row, engine) for engine in engines)])
    lines.append(["Geometric mean", "", *(mean_cell(rows, peer) for peer in engines[1:])])
    heading = f"Milliseconds for a call, with plait's speed-up in brackets. {caption}.\n\n"
    return heading + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def label(x: float, y: float, text: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}"'
    return f"<text {place}>{html.escape(printable(text))}</text>"


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def chart(rows: dict[str, Row], caption: str) -> str:
    """Bars grow from 1x on a logarithmic axis, to the left for a loss, and end at its limits."""
    peers = peers_of(rows)
    width, top, bar, parity, octave, ticks = 760, 64, 10, 250, 110, range(-1, 5)
    pitch = bar * len(peers) + 10
    bottom = top + pitch * len(rows)
    parts = [box(0, 0, width, bottom + 44, "white")]
    parts.append(label(12, 22, "plait's speed-up over each engine, with no tuning", size=15))
    for index, peer in enumerate(peers):
        parts.append(box(12 + 130 * index, 35, bar, bar, COLOURS[peer]))
        parts.append(label(28 + 130 * index, 44, ENGINES[peer].title))
    for tick in ticks:
        x = parity + octave * tick
        parts.append(box(x - 0.5, top - 6, 1, bottom - top + 4, "#ddd" if tick else "#444"))
        parts.append(label(x, bottom + 13, f"{2.0**tick:g}x", "middle"))
    for position, (name, row) in enumerate(rows.items()):
        y = top + pitch * position
        short = name if len(name) <= 18 else "…" + name[-17:]
        parts.append(label(parity - octave - 8, y + pitch / 2 - 1, short, "end"))
        for index, peer in enumerate(peers):
            y = top + pitch * position + bar * index
            ratio = speed_up(row, peer)
            if ratio is None:
                culprit = peer if isinstance(row[peer], str) else "plait"
                text, length = f"{ENGINES[culprit].title}: {row[culprit]}", 0.0
            else:
                text = f"{ratio:.1f}"
                length = octave * min(max(math.log2(ratio), ticks[0]), ticks[-1])
                parts.append(box(parity + min(length, 0), y, abs(length), bar - 1, COLOURS[peer]))
            parts.append(label(parity + max(length, 0) + 4, y + bar - 2, text, size=9))
    parts.append(label(12, bottom + 34, caption, size=10))
    frame = f'viewBox="0 0 {width} {bottom + 44}" width="{width}" font-family="sans-serif"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
