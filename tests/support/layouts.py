"""Pages with assets, and a driver for the two views of a page."""

import hashlib
import io
import json
import random

from django.core.management import call_command
from PIL import Image

from annotation.models import Study
from tests.support.web import build_response

PROSE = "Lower the egg into boiling water, and let it simmer gently for seven minutes before you cool it."
ARTICLE_HTML = f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>Eggs</title>
<link rel="stylesheet" href="css/site.css">
<nav><a href="/home">Home page</a> <img src="logo.png" alt="Logo"> {PROSE}</nav>
<main><h1>Boiling <em>eggs</em> 🥚 well</h1>
<p>{PROSE}</p><img src="egg.png" alt="A boiled egg">
<p id="copy">{PROSE}</p>
<p>Peel it under <a href="/water">cold   running
water</a>, starting from the wide end, where the air cell is.</p>
<p class="collapsed">A stylesheet hides this paragraph, although it is a part of the body all the same.</p>
<p>Serve it with salt, and with a slice of buttered toast that is cut into narrow strips.</p></main>
<footer>All rights reserved</footer>"""

# Selects from inside one displayed text node of the body to inside one of the next few, and returns the text.
_SELECT_RANDOM = """(root, [shares, isOriginal]) => {
    const walker = root.ownerDocument.createTreeWalker(root, NodeFilter.SHOW_TEXT), nodes = [];
    const isBody = (node) => !isOriginal || /\\d/.test(node.previousSibling?.nodeName === "#comment"
        ? node.previousSibling.data : "");
    for (let node; (node = walker.nextNode()); ) {
        const range = new Range();
        range.selectNode(node);
        const isShown = range.getClientRects().length && !node.parentElement.closest("details:not([open])")
            && getComputedStyle(node.parentElement).visibility === "visible";
        if (/\\S/.test(node.data) && isShown) nodes.push(node);
    }
    const candidates = nodes.filter(isBody), pick = (list, share) => list[Math.floor(share * list.length)];
    if (!candidates.length) return null;
    const run = [pick(candidates, shares[0])];
    for (const node of nodes.slice(nodes.indexOf(run[0]) + 1).slice(0, Math.floor(shares[1] * 6))) {
        if (!isBody(node)) break;
        run.push(node);
    }
    const characters = (node) => [...node.data.matchAll(/\\S/gu)];
    const start = pick(characters(run[0]), shares[2]).index;
    const last = pick(characters(run.at(-1)).filter(({ index }) => run[1] || index >= start), shares[3]);
    const end = last.index + last[0].length;
    root.ownerDocument.getSelection().setBaseAndExtent(run[0], start, run.at(-1), end);
    const slice = (node) => node.data.slice(node == run[0] ? start : 0, node == run.at(-1) ? end : Infinity);
    return run.map(slice).join("");
}"""


def make_png(colour, size=(120, 80)):
    stream = io.BytesIO()
    Image.new("RGB", size, colour).save(stream, "PNG")
    return stream.getvalue()


def build_site():
    """Return the media type and content of each path of a site whose page is /eggs.html."""
    css = b'@import "base.css"; h1 { color: rgb(200, 0, 0) } .collapsed { display: none }'
    return {
        "/eggs.html": ("text/html", ARTICLE_HTML.encode()),
        "/css/site.css": ("text/css", css),
        "/css/base.css": (
            "text/css",
            b"nav { background: url(../tile.png) } a:link { color: rgb(0, 99, 0) }",
        ),
        "/egg.png": ("image/png", make_png("yellow")),
        "/logo.png": ("image/png", make_png("blue")),
        "/tile.png": ("image/png", make_png("silver")),
    }


def build_routes(site):
    return {path: build_response(content, Content_Type=kind) for path, (kind, content) in site.items()}


def import_urls(directory, urls, *options, query="boil an egg"):
    """Create the study `web` with a pair for each doc_id in `urls`."""
    rows = [{"query": query, "doc_id": doc_id, "url": url} for doc_id, url in urls.items()]
    (pairs := directory / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    call_command("import_pairs", "web", pairs, *options)
    return Study.objects.get(slug="web")


def show_view(page, name):
    """Switch the HIT to the view `name`, and return the element that holds its text."""
    page.click(f"[data-view={name}]")
    if name == "reader":
        return page.locator(".page-text")
    page.wait_for_function(
        "() => frames[0].document.readyState == 'complete' && frames[0].CSS.highlights.size"
    )
    return page.frame_locator(".page-frame").locator("body")


def read_export(capsys, kind):
    capsys.readouterr()
    call_command("export", "web", kind, "--format", "jsonl")
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def highlight_at_random(page, view, seed):
    """Highlight a random passage in `view` of the HIT, and return its text; None if it shows no body."""
    rng = random.Random(seed)
    shares = [rng.random() for _ in range(4)]
    text = show_view(page, view).evaluate(_SELECT_RANDOM, [shares, view == "original"])
    page.keyboard.press("h")
    return text


def add_saved_site(directory, *options, site=None):
    """Create the study `web` with the one document `eggs`, from a directory that mirrors `site`."""
    for path, (_, content) in (site or build_site()).items():
        (file := directory / f"site{path}").parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    study = import_urls(directory, {"eggs": "https://example.org/eggs.html"}, *options)
    call_command("add_pages", "web", directory / "site")
    return study


def get_digest(content):
    return hashlib.sha256(content).hexdigest()
