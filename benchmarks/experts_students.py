"""The paper's two students, as simulated users who search the questions of Scaria and others by topic.

    python -m benchmarks.experts_students DIRECTORY

Run `benchmarks.experts_gate` on DIRECTORY first. The results' levels are those that the data's experts gave.
"""

import random
import sys
from pathlib import Path

import pandas as pd

from analysis.stats.significance import ClusteredSample
from annotation.formats import trec
from annotation.formats.runs import read_run
from annotation.text import bm25
from benchmarks.experts_data import load_distinct_questions, run_command, write_lines
from ranking.experts.retriever import Retriever

BANDS = {"beginner": (1, 2), "advanced": (5, 6)}
USERS, READ, DEPTH, DEV_TOPICS = 5, 5, 100, 6  # users of a kind for a topic; questions read on a topic


def simulate_users(topics, history_pool, candidates, rng):
    """Each user has the opposite level on two other topics. A newcomer has read only on those."""

    def sample_history(topic, band):
        fitting = [row["id"] for row in history_pool if row["topic"] == topic and row["level"] in BANDS[band]]
        return rng.sample(fitting, min(READ, len(fitting)))

    for topic in topics:
        for band, opposite in (list(BANDS), list(BANDS)[::-1]):
            relevant = [
                row["id"] for row in candidates if row["topic"] == topic and row["level"] in BANDS[band]
            ]
            for number in range(USERS + 1):
                others = rng.sample([other for other in topics if other != topic], 2)
                history = [key for other in others for key in sample_history(other, opposite)]
                key, known = f"t{topics.index(topic)}-{band}-{number}", number < USERS
                yield {"id": key, "user_id": key, "text": topic, "band": band if known else "newcomer"} | {
                    "user_doc_ids": history + sample_history(topic, band) * known,
                    "rel_doc_ids": relevant,
                }


def build_collection(directory, retriever):
    """A third of the questions are only ever in histories. Dev and test have no topic in common."""
    rng, questions = random.Random(0), load_distinct_questions()
    rng.shuffle(questions)
    history_pool, candidates = questions[::3], [row for position, row in enumerate(questions) if position % 3]
    topics = sorted({row["topic"] for row in questions})
    rng.shuffle(topics)
    texts = {row["id"]: row["question"] for row in candidates}
    lexical = bm25.rank_documents(dict(zip(topics, topics, strict=True)), texts.items(), DEPTH)
    scores = retriever.encode(topics, "query") @ retriever.encode(list(texts.values()), "document").T
    dense = {
        t: trec.sort_by_score(dict(zip(texts, row.tolist(), strict=True)))[:DEPTH]
        for t, row in zip(topics, scores, strict=True)
    }
    users = list(simulate_users(topics, history_pool, candidates, rng))
    for user in users:
        results = dict(lexical[user["text"]])
        user |= {"bm25_doc_ids": list(results), "bm25_doc_scores": list(results.values())}
    test = [user for user in users if user["text"] in topics[DEV_TOPICS:]]
    write_lines(
        directory / "collection.jsonl",
        ({"id": row["id"], "title": "", "text": row["question"]} for row in questions),
    )
    write_lines(
        directory / "val/queries.jsonl", (user for user in users if user["text"] in topics[:DEV_TOPICS])
    )
    write_lines(directory / "test/queries.jsonl", test)
    trec.write_run(directory / "dense.run", {user["id"]: dense[user["text"]] for user in users}, "dense")
    levels = [
        (user["id"], user["text"], sum(BANDS[user["band"]]) / 2) for user in users if user["band"] in BANDS
    ]
    pd.DataFrame(levels, columns=["user_id", "topic", "level"]).to_csv(directory / "stated.csv", index=False)
    print(f"{len(history_pool)} questions in histories, {len(candidates)} candidates, {len(test)} test users")
    return test, {row["id"]: row for row in questions}, {"bm25": lexical, "dense": dense}


def print_results(users, questions, plain, personal):
    rows = []
    for user in users:
        before, after = trec.sort_by_score(dict(plain[user["text"]])), personal.get(user["id"], [])
        row = {"query_id": user["text"], "band": user["band"], "same": dict(before) == dict(after)}
        for name, results in [("plain", before), ("personal", after)]:
            top = [questions[key] for key, _ in results[:10]]
            row[f"{name} level"] = pd.Series([item["level"] for item in top]).mean()
            row[f"{name} precision"] = sum(item["topic"] == user["text"] for item in top) / 10
        rows.append(row)
    table = pd.DataFrame(rows)
    print(table.drop(columns="query_id").groupby("band").mean().round(3).to_string())
    known = table[table["band"] != "newcomer"]
    gap = ClusteredSample(known).estimate_difference(
        known["personal level"], known["band"] == "advanced", known["band"] == "beginner"
    )
    print(f"Level of the top ten, advanced less beginner: {gap}")
    before, after = known["plain precision"], known["personal precision"]
    change = ClusteredSample(known).estimate_ratio(after - before, before)
    print(f"Topical P@10 {before.mean():.3f} to {after.mean():.3f}, relative change {change}")


def main(directory):
    model, students = directory / "gate", directory / "students"
    users, questions, plain = build_collection(students, Retriever.load(model))
    dense = ["--first-stage", students / "dense.run"]
    for title, stage, options in [
        ("Inferred, on the encoder's top 100", "dense", dense),
        ("Stated, on the encoder's top 100", "dense", [*dense, "--stated", students / "stated.csv"]),
        ("Inferred, on BM25's top 100", "bm25", []),
    ]:
        results = run_command(
            "personalise", students, "--model", model, *options, "--run", students / "personal.run"
        )
        before, after = results["models"]
        print(f"\n{title}: weight {results['weight']}, near {results['near']}, dev {results['dev']}")
        print(
            f"nDCG@10 {before['nDCG@10']:.4f} to {after['nDCG@10']:.4f}: {after['against_first']['nDCG@10']}"
        )
        print_results(users, questions, plain[stage], read_run(students / "personal.run"))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
