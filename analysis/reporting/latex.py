"""LaTeX tables and figures, for the booktabs and graphicx packages."""

import re
import unicodedata
from collections.abc import Sequence

MAX_TABLE_ROWS = 38  # as many as a page holds under a caption of several lines

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_ESCAPES |= {"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "–": "--", "²": "$^2$"}
_ESCAPES |= {"†": r"\dag{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {"↑": r"$\uparrow$", "↓": r"$\downarrow$"}
_ESCAPES |= {"`": r"\textasciigrave{}", '"': r'\texttt{"}'} | dict.fromkeys(map(chr, range(32)), " ")
_ESCAPES |= {char: f"\\{char}" for char in "&%$#_{}"}
# pdfLaTeX has no text glyph for these. A Greek letter that looks like a Latin one has no command either.
_MATH_COMMANDS = {
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
    "λ": "lambda",
    "Λ": "Lambda",
}
_MATH_COMMANDS |= {char: unicodedata.name(char).split()[-1].lower() for char in "αβγδεζηθικμνξπρστυφχψω"}
_MATH_COMMANDS |= {char: unicodedata.name(char).split()[-1].title() for char in "ΓΔΘΞΠΣΦΨΩ"}
_ESCAPES |= {char: f"$\\{command}$" for char, command in _MATH_COMMANDS.items()}
_TRANSLATION = str.maketrans(_ESCAPES)
_LIGATURE_BREAK = re.compile(r"(?<=-)(?=-)|(?<=,)(?=,)|(?<=')(?=')")  # TeX would join each into one glyph


def escape_latex(text: str) -> str:
    """Return LaTeX that typesets `text` as it is."""
    parts = _LIGATURE_BREAK.split(text)
    return "{}".join(part.translate(_TRANSLATION) for part in parts)


def format_table(caption: str, label: str, alignments: str, rows: Sequence[Sequence[str]]) -> str:
    """Return a table that is scaled down to the text width. `rows` holds LaTeX cells, headings first."""
    lines = [" & ".join(row) + r" \\" for row in rows]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            *_format_caption(caption, label and f"tab:{label}"),
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignments}}}",
            *[r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"],
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )


def format_figure(path: str, caption: str, label: str) -> str:
    """Return a figure that includes the file `path`, which is relative to the paper's main file."""
    graphic = rf"\includegraphics[width=\linewidth,height=.8\textheight,keepaspectratio]{{{path}}}"
    lines = [r"\begin{figure}", r"\centering", graphic, *_format_caption(caption, f"fig:{label}")]
    return "\n".join([*lines, r"\end{figure}", ""])


def _format_caption(caption: str, label: str) -> list[str]:
    label_commands = [rf"\label{{{re.sub(r'[^A-Za-z0-9:]+', '-', label)}}}"] if label else []
    return [rf"\caption{{{escape_latex(caption)}}}", *label_commands]
