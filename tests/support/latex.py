"""Compiling the LaTeX files of a report."""

import subprocess

from tests.support.programs import find_program


def compile_latex(directory):
    """Compile every .tex file below `directory` into one paper, and return pdflatex's log."""
    inputs = [
        rf"\input{{{path.relative_to(directory)}}}\clearpage" for path in sorted(directory.rglob("*.tex"))
    ]
    assert inputs
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    source = "\n".join([preamble, *inputs, r"\end{document}", ""])
    (directory / "paper.ltx").write_text(source, encoding="utf-8")
    command = [find_program("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "paper.ltx"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    return process.stdout
