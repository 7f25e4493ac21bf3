"""Runs the commands and programs that the manual shows, as typed, on small files of the names it gives."""

import gzip
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.support.bloom import write_beir, write_levelled_texts
from tests.support.news_collection import write_news_collection
from tests.support.site import ROOT, Site
from tests.support.web import ARTICLE, StubServer, build_response

# Each page, with the commands that it assumes have been run.
PAIRS, LABELS = "qrelab import_pairs eggs pairs.csv", "qrelab import_labels eggs labels.csv"
RANKED = "qrelab rank eggs; qrelab import_runs eggs bm25.run dense.run"
PAGES = {
    "../README": [],
    "files": [],
    "collections": [],
    "search-engines": [],
    "exports": [PAIRS, LABELS],
    "aggregation": [PAIRS, LABELS],
    "label-sets": [f"{PAIRS} --grades 4", "qrelab import_labels eggs labels.xlsx"],
    "systems": ["qrelab import_labels dl20 gpt-4o.txt --name gpt-4o --source model --grades 4"],
    "recruiting": [PAIRS],
    "running-a-study": ["qrelab createsuperuser --no-input --username ada --email ada@example.org"],
    "quality": [PAIRS, LABELS],
    "analysis": [PAIRS, LABELS, RANKED],
    "features": [],
    "rankers": [PAIRS],
    "training": [PAIRS, LABELS],
    "probing": [PAIRS, LABELS, "qrelab experiment eggs --folds 2 --epochs 1"],
    "interventions": ["qrelab import_pairs eggs unseen.csv"],
    "experts": [PAIRS],
    "deployment": [PAIRS],
}
# At its defaults, `intervene` trains BERT-base 65 times.
QUICK_OPTIONS = "--model sentence-transformers/all-MiniLM-L6-v2 --seeds 1 --epochs 1 --labeller-words 500"
DOWNLOADS = "--ir-dataset"
PREAMBLES = {
    "features": "pairs = pd.read_csv('pairs.csv')",
    "quality": "labels = pd.read_csv('labels.csv')",
    "rankers": "pairs = [('egg', 'An egg.')]",
}


def write_study(directory, data):
    """A headline is a query, whose own story is among four."""
    stories = pd.read_csv(data / "probes/ag_news/train.csv.gz", nrows=60).iloc[:, -2:].to_numpy()
    pairs = pd.DataFrame(
        {"query_id": f"q{n}", "query": stories[n + 5][0], "doc_id": f"d{index}", "text": stories[index][1]}
        | {"rank": index - n - 4, "label": int(index == n + 5)}
        for n in range(20)
        for index in range(n + 5, n + 9)
    )
    for name, part in {"train": pairs[:48], "dev": pairs[48:64], "test": pairs[64:]}.items():
        part.drop(columns="rank").to_csv(directory / f"{name}.csv", index=False)
    shown = pairs.assign(title="News", snippet=pairs["text"].str[:80], url="", body=pairs["text"])
    for name, part in {"pairs.csv": shown, "results.csv": shown, "unseen.csv": shown[64:]}.items():
        part.drop(columns=["text", "label"]).to_csv(directory / name, index=False)
    labels = pairs[["query_id", "doc_id"]].assign(uts_label=1, utsb_label=4 * pairs["label"])
    labels = pd.concat(labels.assign(assessor=f"simulated-{n}") for n in range(3))
    labels.to_csv(directory / "labels.csv", index=False)
    labels.replace({"utsb_label": {4: 3}}).to_excel(directory / "labels.xlsx", index=False)
    (directory / "gold.csv").write_text("query_id,doc_id,utsb_accepted\nq7,d13,0\n")
    return pairs


def write_collections(directory, pairs, top):
    def write_lines(name, pattern, rows=pairs):
        text = "".join(pattern.format(**row) + "\n" for row in rows.to_dict("records")).encode()
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)

    write_lines("qrels.txt", "{query_id} 0 {doc_id} {label}", pairs.assign(label=top * pairs["label"]))
    for name in ["nist.txt", "nist.qrels", "gpt-4o.txt"]:
        write_lines(name, "{query_id} 0 {doc_id} {label}", pairs.assign(label=3 * pairs["label"]))
    write_lines("queries.tsv", "{query_id}\t{query}", pairs.drop_duplicates("query_id"))
    for name in ["runs/one.run.gz", "mine.run", "bm25.run", "dense.run"]:
        write_lines(name, "{query_id} Q0 {doc_id} {rank} -{rank} " + name)
    documents = pairs.drop_duplicates("doc_id").set_index("doc_id")["text"]
    documents.reset_index().to_json(directory / "passages.jsonl.gz", orient="records", lines=True)
    relevant = pairs[pairs["label"] == 1]
    qrels = relevant[["query_id", "doc_id", "label"]].to_numpy()
    queries = relevant.set_index("query_id")["query"]
    for name in ["scifact", "beir/scifact"]:
        write_beir(directory / name, dict(documents), dict(queries), train=qrels[:14], test=qrels[14:])
    write_news_collection(directory / "users", pairs.assign(doc_id=[f"d{n}" for n in range(len(pairs))]))
    write_levelled_texts(directory / "objectives.csv", 60)


def write_probes(directory, data):
    def copy_head(source, target, end="\n\n", count=30):
        text = gzip.decompress((data / "probes" / source).read_bytes()).decode()
        (directory / target).parent.mkdir(parents=True, exist_ok=True)
        (directory / target).write_text(end.join(text.split(end)[:count]) + end)

    for split in ["train", "dev", "test"]:
        for parent in [".", "ewt"]:
            copy_head(f"ud_ewt/en_ewt-ud-{split}.conllu.gz", f"{parent}/en_ewt-ud-{split}.conllu")
        copy_head(f"litbank_coref/{split}.conll.gz", f"litbank/{split}/one.conll", "#end document\n", 12)
    for source in ["inspec/Training.zip", "inspec/Validation.zip", "swords/swords-v1.1_dev.json.gz"]:
        shutil.copy(data / "probes" / source, directory)
    shutil.copy(data / "probes/sdp_sample/dm.sdp", directory / "en.dm.sdp")
    (directory / "trecqa").mkdir()
    (directory / "trecqa/train.csv").write_bytes(
        gzip.decompress((data / "answers/trecqa/train.csv.gz").read_bytes())
    )
    (suite,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/probing.md").read_text(), re.DOTALL)
    (directory / "suite.toml").write_text(
        suite.replace("rankers/answers", "cross-encoder/ms-marco-MiniLM-L6-v2")
    )


@pytest.fixture
def engine():
    def search(request):
        return build_response({"query": "eggs", "results": [{"url": f"{server.url}/egg", "title": "Eggs"}]})

    with StubServer({"/search": search, "/egg": build_response(ARTICLE)}) as server:
        yield server.url
        server.shutdown()


@pytest.mark.long
@pytest.mark.parametrize("page", PAGES)
def test_what_a_page_shows_runs(page, tmp_path, data, engine):
    write_collections(tmp_path, write_study(tmp_path, data), 3 if page == "collections" else 2)
    write_probes(tmp_path, data)
    shutil.copytree(data / "serps/serpapi", tmp_path / "replies", ignore=shutil.ignore_patterns("*.md"))
    (tmp_path / "queries.txt").write_text("eggs\n")
    (tmp_path / "backups").mkdir()
    text = (ROOT / f"docs/{page}.md").read_text().replace("\\\n", "")
    for pattern, replacement in {
        "STUDY|my-study|(?<=experiment )mediqa": "eggs",
        "https://search.example.org": engine,
        r"(?<=backups/)qrelab-[\d-]+": "*",
        "qrelab intervene ": f"qrelab intervene {QUICK_OPTIONS} ",
        "/mnt/|/var/lib/": "",
    }.items():
        text = re.sub(pattern, replacement, text)
    shown = re.findall(r"^(?:\$ )?((?:\w+=\S+ )?qrelab .*)", text, re.MULTILINE)
    programs = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert shown or programs

    with Site(tmp_path, embedded=True, QRELAB_PRIVATE_HOSTS=engine.removeprefix("http://")) as site:

        def run(*command):
            env = site.env | {"PYTHONPATH": str(ROOT)}
            completed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
            assert completed.returncode == 0, f"{command[-1]}\n{completed.stderr}"
            print(command[-1], completed.stdout, completed.stderr, sep="\n")

        define = f'qrelab() {{ {shlex.join([sys.executable, str(ROOT / "manage.py")])} "$@"; }}; '
        for line in PAGES[page] + [line for line in shown if DOWNLOADS not in line]:
            _, name, *options = shlex.split(line, comments=True)
            if name in ("serve", "worker"):
                assert (site.serve(*options) if name == "serve" else site.start(name, *options)).stop() == 0
            else:
                run("bash", "-ec", define + line)
        for program in programs:
            run(sys.executable, "-c", f"import pandas as pd\n{PREAMBLES.get(page, '')}\n{program}")
