"""Pages that come with Python: topics of its reference manual, and the docstrings of its modules."""

import ast
import re
import sysconfig
import textwrap
from collections.abc import Iterator
from html import escape, unescape
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

_VERSION = sysconfig.get_python_version()
# The manual's pages, each with the anchors of the pydoc topics in it.
_MANUAL = {
    "reference/simple_stmts": "assert assignment augassign break continue del global import nonlocal pass "
    "raise return yield",
    "reference/compound_stmts": "async class for function if try while with",
    "reference/expressions": "attribute-references binary bitwise booleans calls comparisons conversions "
    "dict exprlists lambda lists operator-summary power shifting slicings subscriptions unary",
    "reference/datamodel": "attribute-access callable-types context-managers customization numeric-types "
    "objects sequence-types types",
    "reference/executionmodel": "exceptions naming",
    "reference/lexical_analysis": "floating identifiers imaginary integers strings",
    "library/stdtypes": "bltin-null-object string-methods truth typesmapping typesmodules typesseq",
    "library/string": "formatstrings",
    "library/pdb": "debugger",
}
_MODULES = """
abc argparse ast asyncio/locks asyncio/queues asyncio/tasks asyncio/timeouts base64 bisect bz2 calendar cmd
codecs collections/__init__ colorsys concurrent/futures/process concurrent/futures/thread configparser
contextlib copy cProfile csv dataclasses datetime dbm/__init__ difflib dis doctest email/message email/parser
email/utils enum filecmp fileinput fnmatch fractions ftplib functools getopt getpass gettext glob graphlib
gzip hashlib heapq hmac html/__init__ html/parser http/client http/cookies http/server imaplib
importlib/__init__ inspect ipaddress json/__init__ json/decoder json/encoder json/tool linecache locale
logging/__init__ logging/config logging/handlers lzma mimetypes multiprocessing/pool numbers operator optparse
os pathlib pickle pkgutil platform plistlib poplib posixpath pprint pstats queue random re/__init__ reprlib
sched secrets selectors shelve shlex shutil smtplib socket socketserver ssl statistics string subprocess
tarfile tempfile textwrap threading timeit tokenize trace traceback tracemalloc unittest/__init__
unittest/case unittest/mock urllib/parse urllib/request urllib/robotparser uuid venv/__init__ warnings wave
weakref webbrowser xml/dom/minidom xml/etree/ElementTree zipapp zipfile zipimport
"""
_UNDERLINED = re.compile(r"(.+)\n[*=~-]{3,}")


class DemoPage(NamedTuple):
    url: str
    title: str
    html: str

    @property
    def text(self) -> str:
        return unescape(re.sub("<[^>]+>", " ", f"{escape(self.title)} {self.html}"))


def load_pages() -> dict[str, DemoPage]:
    """Return the pages by id. Each URL is where that text is published."""
    return dict([*_iter_topic_pages(), *_iter_module_pages()])


def _iter_topic_pages() -> Iterator[tuple[str, DemoPage]]:
    for page, anchors in _MANUAL.items():
        for anchor in filter(topics.__contains__, anchors.split()):
            heading = topics[anchor].strip().partition("\n")[0].replace('"', "")
            url = f"https://docs.python.org/{_VERSION}/{page}.html#{anchor}"
            html = f"<main>{_render_text(topics[anchor])}</main>"
            yield anchor, DemoPage(url, f"{heading} — Python documentation", html)


def _iter_module_pages() -> Iterator[tuple[str, DemoPage]]:
    for name in _MODULES.split():
        path = Path(sysconfig.get_path("stdlib"), f"{name}.py")
        if path.exists():  # later versions of Python move a few
            tree = ast.parse(path.read_bytes())
            module = name.removesuffix("/__init__").replace("/", ".")
            url = f"https://github.com/python/cpython/blob/{_VERSION}/Lib/{name}.py"
            docstring = ast.get_docstring(tree) or ""
            html = f"<main><h1>{module}</h1>{_render_text(docstring)}{''.join(_render_members(tree))}</main>"
            yield module, DemoPage(url, _make_title(module, docstring), html)


def _make_title(module: str, docstring: str) -> str:
    opening = re.split(r"\n\n|\.(?:\s+[A-Z]|\s*$)", docstring)[0]
    summary = re.sub(rf"^(?:Module )?{module}\S*(?:\s+[-~]+|$)", "", opening)
    return f"{module} — {textwrap.shorten(summary, 70, placeholder='…') or 'Python module'}"


def _render_members(parent: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[str]:
    tag = "h3" if prefix else "h2"
    for node in parent.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            members = "".join(_render_members(node, f"{node.name}."))
            text = _render_text(ast.get_docstring(node) or "") + members
            yield text and f"<{tag}>class {node.name}</{tag}>{text}"
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.name.startswith("_"):
            text = _render_text(ast.get_docstring(node) or "")
            yield text and f"<{tag}>{prefix}{node.name}()</{tag}>{text}"


def _render_text(text: str) -> str:
    return "".join(_render_block(block) for block in re.split(r"\n\s*\n", text.strip()) if block)


def _render_block(block: str) -> str:
    if heading := _UNDERLINED.fullmatch(block):
        return f"<h2>{escape(heading[1])}</h2>"
    is_preformatted = re.search(r">>>|::=|\S {3,}\S| -- |^\s*[+|]", block)
    if is_preformatted or (block.startswith(" ") and not block.rstrip().endswith((".", ":"))):
        return f"<pre>{escape(textwrap.dedent(block))}</pre>"
    return f"<p>{escape(block)}</p>"
