"""The two views on real pages. `--basetemp` keeps the screenshots, each beside that of the page itself."""

import io

import pytest
from django.core.management import call_command
from PIL import Image, ImageChops

from annotation.models import Judgment
from annotation.models.assets import PageLayout
from annotation.pages.http_client import PRIVATE_HOSTS
from tests.support import debian_docs
from tests.support.browser import sign_in
from tests.support.factories import add_member
from tests.support.labelled_pages import read_labelled_pages
from tests.support.layouts import highlight_at_random, import_urls, read_export, show_view

pytestmark = pytest.mark.long


@pytest.fixture
def documentation(tmp_path_factory, transactional_db, monkeypatch):
    directory = tmp_path_factory.mktemp("debian")
    server = debian_docs.serve_documentation(directory)
    monkeypatch.setenv(PRIVATE_HOSTS, f"127.0.0.1:{server.server_port}")
    monkeypatch.setattr("annotation.pages.crawler.DELAY_SECONDS", 0.001)
    paths = debian_docs.PAGES.split()
    urls = {
        f"d{index:02}": f"http://127.0.0.1:{server.server_port}/{path}" for index, path in enumerate(paths)
    }
    study = import_urls(directory, urls, query="zzz")  # no term is underlined
    call_command("fetch_pages", "web")
    assert PageLayout.objects.count() == 20
    yield study
    server.shutdown()


def iter_hits(page, study):
    """Yield each document while its page is shown, and then submit its HIT with a revised grade."""
    sign_in(page, member := add_member(study))
    page.goto("/studies/web/judge/")
    for _ in range(study.pairs.count()):
        page.keyboard.type("3\n")
        page.wait_for_selector(".page-text", state="attached")
        yield Judgment.stored.get(member=member, status="locked").pair.document
        if page.locator(".highlights li").count() == 0:
            page.keyboard.type("4o")
        page.keyboard.type("4\n")
        page.wait_for_selector(".page-text", state="detached")


def check_selections(page, study, view, capsys):
    hosts, expected = set(), {}
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    for document in iter_hits(page, study):
        expected[document.key] = "".join(highlight_at_random(page, view, f"{document.key} {view}").split())
    exported = dict.fromkeys(expected, "")
    for row in read_export(capsys, "highlights"):
        exported[row["doc_id"]] += "".join(row["text"].split())
    assert exported == expected
    assert len(hosts) == 1


@pytest.mark.parametrize("view", ["reader", "original"])
def test_selections_on_the_labelled_pages_are_exported_exactly(page, data, tmp_path, capsys, view):
    study = import_urls(
        tmp_path, {entry["file"][5:8]: entry["url"] for entry, _ in read_labelled_pages(data)}
    )
    call_command("add_pages", "web", data / "pages/trafilatura-eval/html")
    assert PageLayout.objects.count() == 85
    check_selections(page, study, view, capsys)


@pytest.mark.parametrize("view", ["reader", "original"])
def test_selections_on_documentation_are_exported_exactly(page, documentation, capsys, view):
    check_selections(page, documentation, view, capsys)


def test_the_original_view_looks_like_the_page(page, browser, documentation, tmp_path):
    differences = {}
    for document in iter_hits(page, documentation):
        frame = show_view(page, "original").element_handle().owner_frame()
        element = page.locator(".page-frame")
        element.evaluate(
            "frame => frame.style.cssText = 'position:fixed;top:0;left:0;z-index:9;border:0;height:100%'"
        )
        live = browser.new_page(viewport=page.viewport_size, java_script_enabled=False)
        live.goto(document.url)
        sheet = Image.new("RGB", (2 * page.viewport_size["width"], 3 * page.viewport_size["height"]))
        changed_shares = []
        for index, share in enumerate([0, 0.3, 1]):
            shots = []
            for scrolled, shown in [(live, live), (frame, page)]:
                scrolled.evaluate(f"scrollTo(0, Math.round({share} * document.documentElement.scrollHeight))")
                shots.append(shot := Image.open(io.BytesIO(shown.screenshot())).convert("RGB"))
                sheet.paste(shot, ((len(shots) - 1) * shot.width, index * shot.height))
            histogram = ImageChops.difference(*shots).convert("L").histogram()
            changed_shares.append(sum(histogram[32:]) / sum(histogram))
        sheet.save(tmp_path / f"{document.key}.png")
        differences[document.url] = max(changed_shares)
        live.close()
    print(*(f"{share:.2%} {url}" for url, share in differences.items()), sep="\n")
    assert max(differences.values()) < 0.01
