import json
import random

from django.core.management import call_command

from annotation.formats.html.extract import extract_page
from annotation.models import Document, Judgment, Role
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member, add_pair, make_study
from tests.support.labelled_pages import read_labelled_pages
from tests.support.web import generate_tag_soup

# From inside one text node to inside a later one that has another parent. Gives the text between.
SELECT_ACROSS = """share => {
    const walker = document.createTreeWalker(document.querySelector(".page-text"), NodeFilter.SHOW_TEXT);
    const nodes = [];
    while (walker.nextNode())
        if (/^\\s*\\p{L}{2}/u.test(walker.currentNode.data)) nodes.push(walker.currentNode);
    const at = Math.floor(share * (nodes.length - 2)), first = nodes[at];
    const last = nodes.slice(at + 2).find((node) => node.parentNode !== first.parentNode) ?? nodes.at(-1);
    const inside = (node) => node.data.search(/\\S/) + 1;
    getSelection().setBaseAndExtent(first, inside(first), last, inside(last));
    const range = getSelection().getRangeAt(0);
    return [range.toString(), range.cloneContents().childElementCount];
}"""


def test_highlights_across_the_markup_of_real_pages_read_back_the_same(page, data, tmp_path):
    entries = [entry for entry, _ in read_labelled_pages(data)]
    rows = [
        {"query": " ".join(entry["with"][0].split()[:3]), "doc_id": entry["file"][5:8], "url": entry["url"]}
        for entry in entries
    ]
    (pairs := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    call_command("import_pairs", "web", pairs)
    call_command("add_pages", "web", data / "pages/trafilatura-eval/html")
    assert Document.objects.exclude(snapshot="").count() == 85

    hosts, rng = set(), random.Random(0)
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    sign_in(page, add_member(Document.objects.first().study))
    page.goto("/studies/web/judge/")
    for _ in entries:
        page.keyboard.type("3\n")
        shown = page.wait_for_selector(".page-text").text_content()
        quote, elements = page.evaluate(SELECT_ACROSS, rng.random())
        page.keyboard.type("h4\n")
        page.wait_for_selector(".page-text", state="detached")
        judgment = Judgment.stored.filter(status="finished").latest("finished_at")
        body = judgment.pair.document.body
        assert shown == body
        assert elements
        assert [body[start:end] for start, end in judgment.highlights] == [quote]
    assert Judgment.stored.filter(status="finished").count() == 85
    assert len(hosts) == 1


def test_chromium_builds_each_snapshot_just_as_it_was_written(page):
    pages = [
        extracted
        for seed in range(400)
        if (extracted := extract_page(generate_tag_soup(random.Random(seed)))).snapshot
    ]
    parsed = page.evaluate(
        """snapshots => snapshots.map((html) => {
            const source = `<!doctype html><div>${html}</div>`;
            const root = new DOMParser().parseFromString(source, "text/html").body;
            return [root.textContent, root.querySelectorAll("*").length - 1];
        })""",
        [extracted.snapshot for extracted in pages],
    )
    assert len(pages) > 300
    assert parsed == [[body, markup.count("<") - markup.count("</")] for _, body, markup in pages]


def test_a_page_and_the_ways_to_get_one_are_accessible(page):
    study = make_study(queries=0)
    _, body, snapshot = extract_page(
        "<h1>Eggs</h1><h5>Deep</h5><img src=a><video></video><ul>loose<li>a<ul><li>b</ul></ul><li>stray"
        f"<pre>{'code ' * 90}</pre><table><tr><th><th>Time<tr><td>{'Big' * 200}<td>7</table>"
    )
    add_pair(study, "q", "d", body=body, snapshot=snapshot)
    add_pair(study, "q", "waiting", body="")
    failed = add_pair(study, "q", "failed", body="").document
    Document.stored.filter(pk=failed.pk).update(fetch_error="the page has no text")
    sign_in(page, add_member(study, Role.ADMIN))
    for path in ("fetch", "search"):
        page.goto(f"/studies/eggs/data/{path}/")
        assert find_accessibility_violations(page) == []
    page.goto("/studies/eggs/judge/")
    page.keyboard.type("3\n")
    page.wait_for_selector(".page-text .video")
    assert find_accessibility_violations(page) == []


def test_a_pdf_gives_its_title_and_paragraphs(page):
    sentences = "Boil the œufs for seven minutes, then cool them. " * 9 + "Done."
    page.set_content(f"<title>Eggs</title><h1>Boiling</h1><p>{sentences}<p>A &lt;second&gt; paragraph.")
    extracted = extract_page(page.pdf())
    assert (extracted.title, extracted.body) == ("Eggs", f"Boiling\n\n{sentences}\n\nA <second> paragraph.")
    assert "&lt;second&gt;" in extracted.snapshot
