"""Writes news stories as a retrieval collection."""

import shutil

from tests.support.bloom import write_beir, write_json_lines


def write_news_collection(directory, pairs):
    """Write one directory that serves both as BEIR data and as personalised search data."""
    relevant, ids = pairs[pairs["label"] == 1], pairs["doc_id"].tolist()
    documents, queries = (
        dict(zip(ids, pairs["text"], strict=True)),
        dict(zip(relevant["query_id"], relevant["query"], strict=True)),
    )
    write_beir(directory, documents, queries, test=relevant[["query_id", "doc_id", "label"]].to_numpy())
    shutil.copy(directory / "corpus.jsonl", directory / "collection.jsonl")
    users = [
        {
            "id": key,
            "text": text,
            "user_id": key,
            "rel_doc_ids": [ids[4 * position]],
            "user_doc_ids": ids[-20:],
        }
        | {
            "bm25_doc_ids": (neighbours := ids[4 * position : 4 * position + 100]),
            "bm25_doc_scores": list(range(len(neighbours))),
        }
        for position, (key, text) in enumerate(queries.items())
    ]
    write_json_lines(directory / "val/queries.jsonl", users[::2])
    write_json_lines(directory / "test/queries.jsonl", users[1::2])
