import json
import re

from django.core.management import call_command
from playwright.sync_api import expect

from annotation.models import Judgment, Role
from tests.support.browser import find_accessibility_violations, hold_touch, sign_in
from tests.support.factories import add_member
from tests.support.hit_page import get_quotes, lock_grade, press_keys, submit_answer
from tests.support.layouts import (
    PROSE,
    add_saved_site,
    build_routes,
    build_site,
    get_digest,
    highlight_at_random,
    import_urls,
    make_png,
    read_export,
    show_view,
)
from tests.support.web import StubServer

EGG, LOGO = (get_digest(build_site()[path][1]) for path in ("/egg.png", "/logo.png"))
SELECT = """(body, [first, last]) => {
    const [from, to] = [first, last].map((selector) => body.querySelector(selector));
    body.ownerDocument.getSelection().setBaseAndExtent(from, 0, to, to.childNodes.length);
}"""


def open_page(page, directory, *options, site=None):
    study = add_saved_site(directory, *options, site=site)
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto("/studies/web/judge/")
    if not options:
        lock_grade(page)
    return study


def test_random_selections_in_both_views_are_exported_exactly(page, tmp_path, capsys):
    body = open_page(page, tmp_path).documents.get().body
    for seed in range(6):
        press_keys(page, "u u")  # a hidden paragraph splits a selection in two
        expected = "".join(highlight_at_random(page, ["reader", "original"][seed % 2], seed).split())
        spans = json.loads(page.locator("[name=highlights]").input_value())
        assert "".join(word for start, end in spans for word in body[start:end].split()) == expected
    submit_answer(page, "5")
    assert (
        "".join(word for row in read_export(capsys, "highlights") for word in row["text"].split()) == expected
    )


def test_the_original_view_highlights_only_displayed_text_of_the_body(page, tmp_path):
    study = open_page(page, tmp_path)
    assert page.locator(".page-text img").evaluate("image => image.decode().then(() => image.width)") == 120
    frame = show_view(page, "original")
    expect(frame.locator("h1")).to_have_css("color", "rgb(200, 0, 0)")
    expect(frame.locator("main a")).to_have_css("color", "rgb(0, 99, 0)")
    assert find_accessibility_violations(page) == []

    for ends in (["nav", "nav"], ["nav", "h1"], ["h1", "footer"]):
        frame.evaluate(SELECT, ends)
        page.keyboard.press("h")
        expect(page.locator("#answer .error-message")).to_contain_text("outside the page's main text")
        assert page.locator(".highlights li").count() == 0
    frame.evaluate(SELECT, ["#copy", "main > :last-child"])
    page.keyboard.press("h")
    frame.locator("em").dblclick()
    frame.locator("nav img").click()
    page.reload()  # the draft keeps all of it
    painted = "[...CSS.highlights.get('passage')].map(String).join('').replace(/\\s/g, '')"
    assert page.evaluate(painted) == show_view(page, "original").evaluate(painted)

    judgment = submit_answer(page, "5")
    body = judgment.pair.document.body
    assert [quote[:14] for quote in get_quotes(judgment)] == ["eggs", PROSE[:14], "Serve it with "]
    assert judgment.highlights[1] == [body.rindex(PROSE), body.index("\n\nA stylesheet hides")]
    assert (judgment.marked_images, judgment.views_used) == ([LOGO], "reader original")
    page.goto(f"/studies/web/queries/pairs/{study.pairs.get().pk}/")
    assert page.locator(".marked-image").evaluate("image => image.naturalWidth") == 120


def test_a_page_that_chromium_saved_as_mhtml_keeps_its_styles_and_images(page, tmp_path):
    site = build_site()
    site["/eggs.html"] = (
        "text/html",
        site["/eggs.html"][1] + b"<style>em { background: url(tile.png) }</style>",
    )
    server = StubServer(build_routes(site))
    page.goto(url := f"{server.url}/eggs.html")
    saved = page.context.new_cdp_session(page).send("Page.captureSnapshot")["data"]
    server.shutdown()
    server.server_close()
    (tmp_path / "Eggs.mhtml").write_bytes(saved.encode())
    sign_in(page, add_member(import_urls(tmp_path, {"eggs": url})))
    call_command("add_pages", "web", tmp_path / "Eggs.mhtml")
    page.goto("/studies/web/judge/")
    lock_grade(page)
    frame = show_view(page, "original")
    expect(frame.locator("main a")).to_have_css("color", "rgb(0, 99, 0)")
    expect(frame.locator("em")).to_have_css("background-image", re.compile(get_digest(site["/tile.png"][1])))
    assert frame.locator("img").evaluate_all("images => images.map((image) => image.naturalWidth)") == [
        120,
        120,
    ]


def test_keys_alone_switch_views_highlight_and_mark_an_image(page, tmp_path):
    open_page(page, tmp_path)
    press_keys(page, "p w")
    expect(page.frame_locator(".page-frame").locator("[data-qrelab-marked]")).to_have_attribute("src", EGG)
    judgment = submit_answer(page, "t h 5")
    assert (get_quotes(judgment), judgment.marked_images) == (["Boiling eggs 🥚 well"], [EGG])


def test_a_one_step_hit_takes_evidence_by_touch(phone, tmp_path):
    open_page(phone, tmp_path, "--protocol", "one-step")
    phone.locator(".page-text img").tap()
    show_view(phone, "original").evaluate(SELECT, ["#copy", "#copy"])
    expect(phone.locator("#highlight-button")).to_be_enabled()
    hold_touch(phone.locator("#highlight-button"))
    phone.locator("[name=utsb_label]").last.tap()
    phone.wait_for_selector(".page-text", state="detached")
    judgment = Judgment.objects.get()
    assert (get_quotes(judgment), judgment.marked_images) == ([PROSE], [EGG])


def test_active_content_reaches_no_other_origin_and_leaves_the_controls_alone(page, tmp_path):
    other = StubServer({})
    url = other.url
    svg = f"""<svg xmlns="http://www.w3.org/2000/svg" width="60" height="60" onload="fetch('{url}/1')">
        <script>fetch('{url}/2')</script><image href="{url}/3" width="9" height="9"/><use href="{url}/4#a"/>
        <style>@import url({url}/5);</style>
        <a href="{url}/6"><rect width="60" height="60" fill="url({url}/7)"/></a>
        <foreignObject><img src="{url}/8"/></foreignObject></svg>"""
    css = f"""@import "{url}/9"; @font-face {{ font-family: f; src: url({url}/10) }}
        * {{ font-family: f; color: red !important; cursor: url({url}/11), auto }}
        p {{ background: image-set("{url}/12" 1x) }} .controls, button {{ display: none }}
        #cover {{ position: fixed; inset: -999px; z-index: 2147483647; background: black }}"""
    html = f"""<meta http-equiv="refresh" content="31; url={url}/13"><link rel=stylesheet href=a.css>
        <link rel=preconnect href={url}><link rel=prefetch href={url}/14><link rel=stylesheet href={url}/15>
        <script src={url}/16></script><style>{css} body {{ display: none !important }}</style>
        <body onload="top.location='{url}'" background={url}/17>
        <p>{PROSE} <a href={url}/18 ping={url}/19 target=_top>Next</a></p>{svg}<img src=a.svg><img src=a.png
        srcset="{url}/20 1x" onerror="fetch('{url}')">
        <iframe src={url}/21></iframe><object data={url}/22></object>
        <video src={url}/23 poster={url}/24 autoplay></video><form action={url}/25><input type=password>
        <input type=image src={url}/26><button style="display:block">Send</button></form>
        <div id=cover></div>"""
    files = {
        "/eggs.html": html.encode(),
        "/a.css": css.encode(),
        "/a.svg": svg.encode(),
        "/a.png": make_png("red"),
    }
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    open_page(page, tmp_path, site={path: ("", content) for path, content in files.items()})
    describe_controls = """() => [...document.querySelectorAll(".grades label, .primary")].map((control) => {
        const { x, y, width, height } = control.getBoundingClientRect();
        const top = document.elementFromPoint(x + 5, y + 5);
        return [x, y, width, height, getComputedStyle(control).color, control.contains(top)];
    })"""
    controls = page.evaluate(describe_controls)
    frame = show_view(page, "original")
    frame_url = page.frames[1].url
    for selector in ("p a", "svg", "button"):
        frame.locator(selector).click()

    assert page.evaluate(describe_controls) == controls
    assert page.frames[1].url == frame_url
    assert url not in frame.evaluate("document.documentElement.outerHTML").replace(f'qrelab-href="{url}', "")
    assert other.requests == [] and not any(request.startswith(url) for request in requested)
    other.shutdown()
    other.server_close()
    assert submit_answer(page, "5 o").utsb_label == 4
