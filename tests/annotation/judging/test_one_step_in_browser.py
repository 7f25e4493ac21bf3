"""The one-step HIT in Chromium, on a laptop and an emulated phone."""

import json
import random
import zipfile

import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from annotation.models import Judgment, Study
from tests.support.browser import find_accessibility_violations, hold_touch, select_text, sign_in
from tests.support.factories import add_member
from tests.support.hit_page import BODY, get_quotes, open_hit, press_keys
from tests.support.products import build_picture_response, import_rows
from tests.support.web import serve

__all__ = ["import_rows", "serve"]

ESCI_FIELDS = ["price", "brand", "color", "rating", "category", "bullet_points", "description"]


def wait_for_done_count(page, count):
    page.wait_for_function(f"() => document.querySelector('.count')?.textContent.trim() === '{count} done'")


def get_grade_button(page, label):
    return page.locator(f"[name=utsb_label][value='{label}']")


def list_finished_judgments():
    return list(Judgment.objects.filter(status="finished").order_by("pk"))


def test_one_key_grades_and_other_keys_highlight_correct_and_skip(page):
    open_hit(page, BODY, "", BODY, BODY, protocol="one-step")
    assert find_accessibility_violations(page) == []
    press_keys(page, "j j h 4")
    wait_for_done_count(page, 1)
    press_keys(page, "h Enter")
    expect(page.locator("#answer .error-message")).to_have_text("Choose a grade.")
    press_keys(page, "1")
    wait_for_done_count(page, 2)
    press_keys(page, "b")
    page.wait_for_selector(".interactive #discard")
    expect(get_grade_button(page, 0)).to_be_checked()
    press_keys(page, "2")
    page.wait_for_selector("#discard", state="detached")
    press_keys(page, "s 2 Enter")
    page.wait_for_selector("#skip:popover-open", state="detached")
    first, second = list_finished_judgments()
    assert (first.utsb_label, get_quotes(first)) == (3, ["Boil a large egg for seven minutes."])
    assert (second.utsb_label, second.corrected) == (1, True)
    assert Judgment.objects.get(status="skipped").skip_cause == "broken_page"


@pytest.mark.slow
def test_a_double_click_and_the_arrow_keys_grade_nothing_unseen(page):
    open_hit(page, BODY, BODY, BODY, protocol="one-step")
    get_grade_button(page, 4).click()
    wait_for_done_count(page, 1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(get_grade_button(page, 4)).not_to_be_checked()
    get_grade_button(page, 0).focus()
    press_keys(page, "ArrowRight ArrowRight Enter")
    wait_for_done_count(page, 2)
    assert [row.utsb_label for row in list_finished_judgments()] == [4, 2]


@pytest.mark.slow
def test_one_touch_grades_and_the_buttons_stay_in_place(phone):
    open_hit(phone, BODY, "", BODY, protocol="one-step")
    box = get_grade_button(phone, 3).bounding_box()
    select_text(phone, "seven minutes")
    highlight_button = phone.get_by_role("button", name="Highlight the selection")
    expect(highlight_button).to_be_enabled()
    hold_touch(highlight_button)
    expect(phone.locator(".highlights li")).to_have_count(1)
    hold_touch(get_grade_button(phone, 3))
    wait_for_done_count(phone, 1)
    assert get_grade_button(phone, 3).bounding_box() == box
    [judgment] = list_finished_judgments()
    assert (judgment.utsb_label, get_quotes(judgment)) == (3, ["seven minutes"])


def read_esci_rows(directory, picture_host):
    """Return the rated pairs, with their pictures on `picture_host`, since the real ones are elsewhere."""
    with zipfile.ZipFile(directory / "esci_us_ecommerce_shrunk.ndjson.zip") as archive:
        lines = archive.read("esci_us_ecommerce_shrunk.ndjson").splitlines()
    products = {product["asin"]: product for product in map(json.loads, lines[1::2])}
    return [
        {name: product.get(name) for name in ["title", *ESCI_FIELDS]}
        | {"query": topic["query"], "doc_id": rating["docId"], "image": f"{picture_host}/{index % 2}.png"}
        for topic in json.loads((directory / "esci_us_judgments.json").read_text())["judgmentRatings"]
        for index, rating in enumerate(topic["ratings"])
        if (product := products.get(rating["docId"]))
    ]


@pytest.mark.long
def test_esci_is_judged_by_keys_alone_and_by_touch(page, phone, data, import_rows, serve, tmp_path):
    server = serve(
        {"/0.png": build_picture_response(size=(300, 200)), "/1.png": build_picture_response("red")}
    )
    rows = read_esci_rows(data / "collections/esci", server.url)
    options = ["--protocol", "one-step", "--grades", "4", "--overlap", "1", "--fields", *ESCI_FIELDS]
    print(import_rows(rows, *options))
    titles = {row["doc_id"]: " ".join(row["title"].split()) for row in rows}
    rng, expected = random.Random(0), []
    for name, device, uses_touch in [
        ("laptop", page, False),
        ("phone", phone, False),
        ("touch", phone, True),
    ]:
        sign_in(device, add_member(Study.objects.get()))
        device.goto("/studies/eggs/judge/")
        for count in range(1, 31):
            device.wait_for_function("() => document.querySelector('.picture').naturalWidth > 0")
            assert device.evaluate("document.documentElement.scrollWidth") <= device.viewport_size["width"]
            label = rng.randrange(4)
            expected.append((" ".join(device.inner_text(".result .title").split()), label))
            if uses_touch:
                device.wait_for_timeout(500)  # a sooner touch in the same place is a double tap
                hold_touch(get_grade_button(device, label))
            else:
                press_keys(device, str(label + 1))
            wait_for_done_count(device, count)
        assert find_accessibility_violations(device) == []
        device.screenshot(path=tmp_path / f"{name}.png")
    call_command("export", "eggs", "labels", "--out", str(tmp_path / "labels.jsonl"))
    exported = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    assert [(titles[row["doc_id"]], row["utsb_label"]) for row in exported] == expected
