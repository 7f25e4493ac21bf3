"""The stored site's studies other than `eggs`, built through commands and forms, and their outputs."""

import hashlib
import io
import json
import os
from pathlib import Path

from django.core.management import call_command

ENGINE_SEARCHES = [("base", "abcd"), ("tuned", "dcbe"), ("base", "bacd")]  # configuration, document suffixes
QUERIES = ["kettle", "whisk", "pan", "timer", "cup", "spoon", "ladle", "sieve", "bowl", "tray"]
COMPARISONS = [
    ["shop", "--labels", "human", "--against", "llm"],
    ["shop", "--labels", "ratings", "llm", "--baseline", "base", "--test", "randomisation"],
    ["sampled", "--predictions", "llm", "--labels", "human"],
]


def run_command(*arguments):
    """Run a command in this process, and return its standard output."""
    stdout = io.StringIO()
    call_command(*map(str, arguments), stdout=stdout, stderr=io.StringIO())
    return stdout.getvalue()


def create_assessor(study):
    from tests.support.assessor import AssessorClient

    assessor = AssessorClient(study)
    assessor.client.defaults["SERVER_NAME"] = "localhost"
    return assessor


def grade_open_pairs(study, *, bias=0):
    """Have a new assessor grade each open pair by its document's suffix plus `bias`. Return the member."""
    assessor = create_assessor(study)
    while hit := assessor.lease_hit():
        grade = ("edcba".index(hit.pair.document.key[-1]) + hit.pair.query_id % 2 + bias) % 4
        assert assessor.post_step(hit, "finish", utsb_label=grade).status_code == 302
    return assessor.member


def judge_with_llm(slug, *options):
    run_command("judge", slug, "--name", "llm", "--model", "tiny", "--yes", *options)


def answer_llm_request(request):
    from tests.support.llm_server import answer_normally

    quotes = ["simmer gently", "not in the page"]
    label = sum(json.dumps(request.data).encode()) % 4
    return answer_normally(request) | {"label": label} | ({"quotes": quotes} if request.has_page else {})


def search_engine(slug, engine, name, suffixes, *options):
    from tests.support.engines import respond_with_rankings

    rankings = {query: [f"{query}-{suffix}" for suffix in suffixes] for query in QUERIES}
    fields = {"price": "9.50", "image": f"{engine.url}/picture.png"}
    engine.routes["/products/_search"] = respond_with_rankings(rankings, **fields)
    source = ["--opensearch", f"{engine.url}/products", "--template", "template.json", "--field", "price"]
    run_command("search", slug, "queries.tsv", *source, "--name", name, *options)


def add_web_study():
    """Add `web`: a page with its layout and assets, a marked image, and an LLM's two-step judgment."""
    from tests.support.layouts import add_saved_site, build_site, get_digest

    study = add_saved_site(Path.cwd())
    marked_images = json.dumps([get_digest(build_site()["/egg.png"][1])])
    create_assessor(study).judge_hit(
        1, utsb_label=4, highlights=[[0, 7]], marked_images=marked_images, views_used="reader original"
    )
    judge_with_llm("web")


def add_shop_study(engine):
    """Add `shop`: one step, dated runs, fields, a picture, label sets, changed results and deletions."""
    from annotation.members.erasure import erase_member
    from annotation.members.roles import set_role
    from annotation.models import Role, Study
    from tests.support.factories import add_member

    search_engine("products", engine, *ENGINE_SEARCHES[0], "--grades", 4, "--overlap", 2)
    run_command("rename_study", "products", "shop")
    for search in ENGINE_SEARCHES[1:]:
        search_engine("shop", engine, *search)
    study = Study.objects.get(slug="shop")
    add_member(study, Role.ADMIN)
    set_role(grade_open_pairs(study), Role.RESEARCHER)
    grade_open_pairs(study, bias=1)
    erase_member(add_member(study))

    for grade, options in [(1, []), (2, ["--replace"])]:
        Path("ratings.txt").write_text(f"kettle 0 kettle-a {grade}\npan 0 pan-b 0\npan 0 unpooled 3\n")
        run_command("import_labels", "shop", "ratings.txt", "--name", "ratings", "--grades", 4, *options)
    run_command("label_sets", "shop", "--judged", "ratings")
    run_command("remove", "shop", "--pair", "timer", "timer-e", "--confirm", "shop")
    run_command("correct_query", "shop", "timer", "egg timer")
    for query, policy in [("whisk", "keep"), ("pan", "rejudge")]:
        row = {"query_id": query, "query": query, "doc_id": f"{query}-a", "price": "12", "body": "On sale."}
        Path("changed.jsonl").write_text(json.dumps(row))
        run_command("import_pairs", "shop", "changed.jsonl", "--if-changed", policy)
    grade_open_pairs(study)
    judge_with_llm("shop")


def add_sampled_study(engine):
    """Add `sampled`, with one complete wave and one that is still open."""
    from annotation.models import Role, Study
    from tests.support.factories import add_member

    search_engine("sampled", engine, *ENGINE_SEARCHES[0], "--grades", 4, "--overlap", 1)
    search_engine("sampled", engine, *ENGINE_SEARCHES[1])
    study = Study.objects.get(slug="sampled")
    add_member(study, Role.ADMIN)
    judge_with_llm("sampled")
    run_command("sample", "sampled", "--budget", 30, "--predictions", "llm")
    grade_open_pairs(study)
    run_command("sample", "sampled", "--budget", 3)


def add_studies():
    """Add the three studies, with a cancelled job of each further kind. Return an API token for `shop`."""
    from annotation.models import Role, Study
    from annotation.pages.http_client import PRIVATE_HOSTS
    from jobs import queue
    from jobs.models import Job
    from tests.support.factories import add_member
    from tests.support.llm_server import LlmServer
    from tests.support.products import build_picture_response
    from tests.support.web import StubServer
    from tests.support.workers import run_queued_jobs

    Path("queries.tsv").write_text("query_id\tquery\n" + "".join(f"{text}\t{text}\n" for text in QUERIES))
    Path("template.json").write_text('{"query": {"match": {"title": "{{query}}"}}}')
    with (
        LlmServer(answer_llm_request) as llm,
        StubServer({"/picture.png": build_picture_response()}) as engine,
    ):
        os.environ |= {"QRELAB_LLM_URL": llm.url, PRIVATE_HOSTS: f"127.0.0.1:{engine.server_port}"}
        add_web_study()
        add_member(Study.objects.get(slug="web"), Role.ADMIN)
        add_shop_study(engine)
        add_sampled_study(engine)
        assert {job.state for job in run_queued_jobs()} <= {"finished"}

        search_engine("sampled", engine, *ENGINE_SEARCHES[2], "--queue")
        run_command("judge", "web", "--model", "other", "--yes", "--queue")
        run_command("compare", "shop", "--labels", "llm", "--queue")
        run_command("remove", "shop", "--query", "timer", "--confirm", "shop", "--queue")
        for job in Job.objects.filter(state="queued"):
            queue.cancel_job(job)
        engine.shutdown()
    return run_command("create_token", "shop", "--role", "admin", "--name", "Fixture").strip()


def read_study_exports():
    """Return the text of each export, by its command line."""
    tables = [f"{slug} {kind}" for slug in ("eggs", "web", "shop") for kind in ("labels", "pairs")]
    tables += ["eggs highlights", "web highlights", "sampled sample", "sampled labels"]
    tables += ["web labels --labels llm", "shop labels --labels llm", "shop labels --labels ratings"]
    commands = [f"{table} --format {name}" for table in tables for name in ("csv", "jsonl")]
    commands += [f"shop qrels --labels {name}" for name in ("human", "ratings", "llm")]
    commands += ["web qrels --labels llm --view uts", "shop run --run base", "shop run --run tuned"]
    return {command: run_command("export", *command.split()) for command in commands}


def read_comparisons():
    """Return the JSON of `compare` for each of COMPARISONS, which it also caches."""
    return [json.loads(run_command("compare", *arguments, "--json")) for arguments in COMPARISONS]


def read_asset_hashes():
    """Return the SHA-256 of each asset's file, by the digest in its row."""
    from django.core.files.storage import default_storage

    from annotation.models.assets import Asset

    hashes = {}
    for asset in Asset.objects.all():
        with default_storage.open(asset.storage_name) as file:
            hashes[asset.digest] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def read_study_outputs():
    return {"exports": read_study_exports(), "comparisons": read_comparisons(), "assets": read_asset_hashes()}
