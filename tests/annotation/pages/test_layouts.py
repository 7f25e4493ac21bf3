"""Layouts from each source, and through a study's life."""

import base64
import plistlib
import shutil
from datetime import timedelta
from email.message import EmailMessage
from importlib import import_module
from zipfile import ZipFile

import pytest
from django.apps import apps
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection

from annotation.assets import storing
from annotation.formats.html.extract import extract_page
from annotation.importers.transactions import discard_unpublished
from annotation.lifecycle.cloning import clone_study
from annotation.lifecycle.studies import delete_study
from annotation.models import Batch, Document, Study
from annotation.models.assets import Asset, PageLayout
from annotation.pages.crawler import Crawler
from tests.support.factories import add_judgment, add_member, make_study
from tests.support.layouts import (
    ARTICLE_HTML,
    PROSE,
    add_saved_site,
    build_routes,
    build_site,
    get_digest,
    import_urls,
    make_png,
)
from tests.support.web import build_response, build_warc_record

pytestmark = pytest.mark.django_db
SITE = build_site()
ORIGIN = "https://example.org"


def check_whole_site_is_kept():
    layout = PageLayout.objects.get()
    document = layout.document
    assert ("Eggs", document.body, document.snapshot) == extract_page(ARTICLE_HTML)
    assert sorted(asset.media_type for asset in layout.assets.all()) == ["image/png"] * 3 + ["text/css"] * 2
    assert layout.missing_count == 0
    assert get_digest(SITE["/egg.png"][1]) in layout.snapshot
    assert all(default_storage.exists(asset.storage_name) for asset in Asset.objects.all())


def write_warc(directory):
    routes = build_routes(SITE) | {"/egg.png": build_response("", 301, Location="/images/egg")}
    routes["/images/egg"] = build_routes(SITE)["/egg.png"]
    (path := directory / "crawl.warc").write_bytes(
        b"".join(build_warc_record(ORIGIN + name, response) for name, response in routes.items())
    )
    return path


def write_mhtml(directory):
    message = EmailMessage()
    for name, (media_type, content) in SITE.items():
        message.add_related(content, *media_type.split("/"), headers=[f"Content-Location: {ORIGIN}{name}"])
    (path := directory / "Saved.mhtml").write_bytes(message.as_bytes())
    return path


def write_webarchive(directory):
    main, *others = (
        {"WebResourceURL": ORIGIN + name, "WebResourceMIMEType": media_type, "WebResourceData": content}
        for name, (media_type, content) in SITE.items()
    )
    archive = {"WebMainResource": main, "WebSubresources": others}
    (path := directory / "Saved.webarchive").write_bytes(plistlib.dumps(archive, fmt=plistlib.FMT_BINARY))
    return path


def write_complete_page(directory):
    for name, (_, content) in SITE.items():
        (path := directory / f"saved/eggs_files{name}").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    html = ARTICLE_HTML.replace('src="', 'src="./eggs_files/').replace('href="css', 'href="eggs_files/css')
    (path := directory / "saved/eggs.html").write_text(html)
    return path


def write_zip(directory):
    return shutil.make_archive(directory / "pages", "zip", write_complete_page(directory).parent)


@pytest.mark.parametrize("write", [write_warc, write_mhtml, write_webarchive, write_complete_page, write_zip])
def test_a_saved_page_keeps_its_assets(tmp_path, write):
    import_urls(tmp_path, {"eggs": f"{ORIGIN}/eggs.html"})
    call_command("add_pages", "web", write(tmp_path))
    check_whole_site_is_kept()


def test_a_single_file_page_keeps_its_images_once(tmp_path):
    url = "data:image/png;base64," + base64.b64encode(png := make_png("red")).decode()
    add_saved_site(
        tmp_path, site={"/eggs.html": ("", f'<p>{PROSE}<img src="{url}"><p><img src="{url}">'.encode())}
    )
    assert [asset.digest for asset in PageLayout.objects.get().assets.all()] == [get_digest(png)]


def test_a_saved_page_reads_no_file_outside_the_import(tmp_path, capsys):
    (outside := tmp_path / "outside.png").write_bytes(make_png("red"))
    html = f'<p>{PROSE}<img src="../outside.png"><img src="{outside.as_uri()}">'
    add_saved_site(tmp_path, site={"/eggs.html": ("", html.encode())})
    assert not PageLayout.objects.get().assets.exists()
    assert "Images or stylesheets are missing from 1 of the study's 1 page" in capsys.readouterr().out


def test_a_fetched_page_keeps_its_assets_relative_to_where_it_redirected(tmp_path, serve):
    server = serve(build_routes(SITE) | {"/old/page": build_response("", 302, Location="/eggs.html")})
    import_urls(tmp_path, {"eggs": f"{server.url}/old/page"})
    call_command("fetch_pages", "web")
    check_whole_site_is_kept()


def test_pages_share_each_asset_and_its_request(tmp_path, serve):
    server = serve(build_routes(SITE | {"/copy.html": SITE["/eggs.html"]}))
    import_urls(tmp_path, {name: f"{server.url}/{name}.html" for name in ("eggs", "copy")})
    call_command("fetch_pages", "web")
    assert (PageLayout.objects.count(), Asset.objects.count()) == (2, 6)
    assert len(server.paths) == len(set(server.paths))


def test_assets_are_fetched_under_the_guards_and_never_cost_the_page(tmp_path, serve):
    image = build_response(make_png("red"), Content_Type="image/png")
    unlisted = serve({"/a.png": image}, allowed=False)
    sources = [f"{unlisted.url}/a.png", "/moved.png", "/private/a.png", *(f"/cut{n}.png" for n in range(4))]
    page = build_response(f"<p>{PROSE}" + "".join(f'<img src="{source}">' for source in sources))
    server = serve(
        {f"/cut{n}.png": image[:-9] for n in range(4)}
        | dict.fromkeys(["/a", "/b"], page)
        | {
            "/robots.txt": build_response("User-agent: *\nDisallow: /private/"),
            "/moved.png": build_response("", 302, Location=f"{unlisted.url}/a.png"),
            "/private/a.png": image,
        }
    )
    import_urls(tmp_path, {name: f"{server.url}/{name}" for name in "ab"})
    call_command("fetch_pages", "web")
    assert unlisted.requests == []
    assert {"/private/a.png", "/cut3.png"}.isdisjoint(server.paths)
    assert [layout.missing_count for layout in PageLayout.objects.all()] == [7, 7]
    assert not Document.objects.filter(digest="").exists()


def test_assets_of_another_host_are_fetched_after_the_rounds_deadline(serve):
    image_host = serve(build_routes(SITE))

    def respond_late(request):
        crawler._deadline = 0
        return build_response(f'<p>{PROSE}<img src="{image_host.url}/egg.png">')

    crawler = Crawler(60, with_layouts=True)
    [(_, captured)] = crawler.fetch_pages([serve({"/": respond_late}).url])
    assert [file.content for file in captured.layout.assets] == [SITE["/egg.png"][1]]


def test_a_text_only_study_requests_no_asset(tmp_path, serve):
    server = serve(build_routes(SITE))
    study = import_urls(tmp_path, {"eggs": f"{server.url}/eggs.html"})
    study.page_views = ["text"]
    study.save()
    call_command("fetch_pages", "web")
    assert (server.paths, Asset.objects.count()) == (["/robots.txt", "/eggs.html"], 0)


def test_a_document_that_has_a_body_gets_no_layout_later(tmp_path):
    add_saved_site(tmp_path)
    PageLayout.objects.all().delete()
    call_command("add_pages", "web", tmp_path / "site")
    assert not PageLayout.objects.exists()


def test_assets_last_until_no_study_uses_them(tmp_path, monkeypatch):
    study = add_saved_site(tmp_path)
    names = [asset.storage_name for asset in Asset.objects.all()]
    clone_study(study, "copy", with_pairs=True)
    delete_study(study, typed_name="web")
    with monkeypatch.context() as patch:
        patch.setattr(storing, "UNUSED_RETENTION", timedelta(0))
        storing.delete_unused_assets()
    check_whole_site_is_kept()

    Batch.objects.update(published=False)  # as if the clone had been interrupted
    discard_unpublished()
    storing.delete_unused_assets()
    assert all(map(default_storage.exists, names))  # a running import may be about to use them
    monkeypatch.setattr(storing, "UNUSED_RETENTION", timedelta(0))
    storing.delete_unused_assets()
    assert not Asset.objects.exists() and not any(map(default_storage.exists, names))


def test_assets_may_be_in_a_warc_file_of_their_own(tmp_path):
    import_urls(tmp_path, {"eggs": f"{ORIGIN}/eggs.html"})
    page, *assets = (
        build_warc_record(ORIGIN + name, response) for name, response in build_routes(SITE).items()
    )
    (tmp_path / "0.warc").write_bytes(page)
    (tmp_path / "1.warc").write_bytes(b"".join(assets))
    call_command("add_pages", "web", tmp_path / "0.warc", tmp_path / "1.warc")
    check_whole_site_is_kept()


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite sites have the backup command")
def test_a_backup_includes_the_assets(tmp_path):
    add_saved_site(tmp_path)
    call_command("backup", tmp_path / "backup.zip")
    with ZipFile(tmp_path / "backup.zip") as archive:
        for asset in Asset.objects.all():
            assert get_digest(archive.read(f"files/{asset.storage_name}")) == asset.digest


def test_the_upgrade_keeps_a_study_with_judgments_on_text():
    judged, unjudged = make_study("judged"), make_study("unjudged")
    add_judgment(add_member(judged), judged.pairs.first(), 1, 1)
    import_module("annotation.migrations.0008_assets").keep_text_view(apps, None)
    views = dict(Study.objects.values_list("slug", "page_views"))
    assert views == {"judged": ["text"], "unjudged": unjudged.page_views}


def test_storing_an_asset_again_repairs_a_truncated_file():
    asset = storing.store_image(png := make_png("red"))
    with default_storage.open(asset.storage_name, "wb") as file:
        file.write(png[:10])
    storing.store_image(png)
    with default_storage.open(asset.storage_name) as file:
        assert file.read() == png


def test_a_marked_image_outlasts_its_layout(tmp_path, monkeypatch):
    study, digest = add_saved_site(tmp_path), get_digest(SITE["/egg.png"][1])
    add_judgment(add_member(study), study.pairs.get(), 1, 4, marked_images=[digest], reason="")
    PageLayout.objects.all().delete()  # as after the pair is removed and restored from its archive
    monkeypatch.setattr(storing, "UNUSED_RETENTION", timedelta(0))
    storing.delete_unused_assets()
    assert default_storage.exists(Asset.objects.get().storage_name) and Asset.objects.get().pk == digest
