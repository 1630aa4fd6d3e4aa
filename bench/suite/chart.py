"""The README's chart: a group of bars for each job, each group on a linear scale of its own."""

from xml.sax.saxutils import escape

from .figures import Figure

# A figure, its label, and the class of its bar.
GROUPS = {
    "From nothing to the first output of a script": [
        ("first_output", "warmcell", "ours"),
        ("cold_runsc", "runsc run", "walled"),
        ("sandbox_runtime", "sandbox-runtime", "shared"),
        ("bubblewrap", "bubblewrap", "shared"),
    ],
    "One more script in a sandbox": [
        ("script_paced", "warmcell", "ours"),
        ("script_runsc_exec", "runsc exec", "walled"),
        ("script_floor", "bash -c, started inside", "walled"),
        ("script_ssh", "ssh, connection shared", "shared"),
    ],
    "3,000 files into a sandbox": [
        ("write", "warmcell", "ours"),
        ("tar_x", "tar -x, already inside", "walled"),
    ],
}
LEGEND = {"ours": "warmcell on gVisor", "walled": "gVisor alone", "shared": "shares the host's kernel"}
WIDTH, MARGIN, BARS_START, LONGEST_BAR, ROW = 720, 20, 190, 440, 24
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #24292f } .title { font-weight: 600; font-size: 14px }
.note { fill: #57606a; font-size: 12px } .ours { fill: #d9480f } .walled { fill: #5c6f82 } .shared { fill: #c3ccd5 }
"""


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{" " + attributes if attributes else ""}>{escape(text)}</text>'


def _bar(x: float, y: float, width: float, height: int, kind: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" rx="2" class="{kind}"/>'


def draw(figures: dict[str, Figure], caption: str) -> str:
    parts, y = [], 8
    for title, rows in GROUPS.items():
        if not (bars := [(figures[name].p50, label, kind) for name, label, kind in rows if name in figures]):
            continue
        parts.append(_text(MARGIN, y + 22, title, 'class="title"'))
        y += 34
        for value, label, kind in bars:
            width = value / max(bars)[0] * LONGEST_BAR
            parts.append(_text(BARS_START - 10, y + 13, label, 'text-anchor="end"'))
            parts.append(_bar(BARS_START, y, width, 17, kind))
            parts.append(_text(BARS_START + width + 7, y + 13, f"{value:.{1 if value < 100 else 0}f} ms"))
            y += ROW
    for number, (kind, label) in enumerate(LEGEND.items()):
        x = MARGIN + 170 * number
        parts += [_bar(x, y + 14, 12, 12, kind), _text(x + 18, y + 25, label, 'class="note"')]
    parts.append(_text(MARGIN, y + 46, caption, 'class="note"'))
    height = y + 62
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}">',
            f"<title>warmcell beside its peers</title><style>{STYLE}</style>",
            f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
