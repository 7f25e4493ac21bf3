"""A real site, from a file of pairs to the admin's download, with nothing but commands and a browser."""

import csv
import json
import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.support.browser import LAPTOP, drag_over_text

BODY = "🥚🥚 Eggs vary.\r\nBoil a large egg for seven minutes. Then cool it in cold water."


def test_what_an_assessor_does_in_a_browser_is_exactly_what_the_admin_exports(site, browser):
    with (site.directory / "pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["query_id", "query", "doc_id", "url", "title", "snippet", "body"],
                ["007", "boil an egg", "NA", "https://example.org/a", "Eggs", "On eggs.", BODY],
                [
                    "008",
                    "cool an egg",
                    "00123",
                    "https://example.org/b",
                    "Ice",
                    "On ice.",
                    "Use ice. It is quick.",
                ],
            ]
        )
    site.run("import_pairs", "eggs", "pairs.csv")
    server = site.serve("--workers")

    with browser.new_context(viewport=LAPTOP, base_url=server.url) as context:
        page = context.new_page()
        page.goto(site.run("invite", "eggs").stdout.split()[-1])
        page.get_by_role("button", name="I agree").click()
        page.get_by_role("radio", name="Fair").click()
        assert "seven minutes" not in page.content()
        page.get_by_role("button", name="Confirm").click()
        for quote in ("seven minutes", "Eggs vary", "cold water"):
            drag_over_text(page, quote)
        page.get_by_role("button", name="Remove highlight: Eggs vary").click()
        page.get_by_role("radio", name="Perfect").click()
        page.get_by_role("button", name="Submit").click()

        expect(page.get_by_role("heading", name="cool an egg")).to_be_visible()
        page.keyboard.type("4\n")
        page.wait_for_selector(".page-text")
        page.keyboard.type("4cjjh\n")
        expect(page.get_by_text("You have judged 2 results")).to_be_visible()
        assert page.goto("/studies/eggs/export/labels/").status == 403

    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.goto(urlsplit(re.search(r"\S+/setup/\S+", server.output)[0]).path)
        for name, value in [
            ("username", "admin"),
            ("password1", "a long enough one"),
            ("password2", "a long enough one"),
        ]:
            page.fill(f"[name={name}]", value)
        page.get_by_role("button", name="Create the admin").click()
        page.goto("/studies/eggs/export/")
        with page.expect_download() as download:
            page.get_by_role("form", name="Labels").get_by_role("button", name="CSV").click()
        labels = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))

    columns = ["query_id", "doc_id", "uts_label", "utsb_label", "benefit", "reason"]
    assert [[row[column] for column in columns] for row in labels] == [
        ["007", "NA", "1", "4", "revised", ""],
        ["008", "00123", "3", "3", "confirmed", ""],
    ]

    def read_export(kind):
        return [
            json.loads(line)
            for line in site.run("export", "eggs", kind, "--format", "jsonl").stdout.splitlines()
        ]

    bodies = {pair["doc_id"]: pair["body"] for pair in read_export("pairs")}
    highlights = read_export("highlights")
    assert [row["text"] for row in highlights] == ["seven minutes", "cold water", "It is quick."]
    assert all(bodies[row["doc_id"]][row["start"] : row["end"]] == row["text"] for row in highlights)
