"""The schema of each input table: its column names and their aliases."""

from collections.abc import Mapping, Sequence

TableSchema = Mapping[str, Sequence[str]]  # the aliases of each column name

FIELD_PREFIX = "fields."  # starts the column of each of a pair's structured fields
QUERY_FEATURES = ("navigational", "question", "popularity", "performance")
QUERY_ID_ALIASES = ["qid", "topic_id", "topic_number", "question_id", "topic"]
QUERY_ALIASES = ["query_text", "qtext", "question_text", "search_query"]
DOC_ID_ALIASES = ["docno", "document_id", "corpus_id", "passage_id", "pid", "did"]
BODY_ALIASES = ["text", "contents", "content", "passage"]
BODY_ALIASES += ["body_text", "doc_text", "document_text", "passage_text"]
URL_ALIASES = ["link", "uri", "href"]
LABEL_ALIASES = ["relevance", "grade", "rel", "rating", "judgment", "judgement"]

PAIR_SCHEMA: TableSchema = {
    "query_id": QUERY_ID_ALIASES,
    "query": QUERY_ALIASES,
    "doc_id": DOC_ID_ALIASES,
    "url": URL_ALIASES,
    "title": ["doc_title", "page_title"],
    "snippet": [],
    "body": BODY_ALIASES,
    "html": ["raw_html", "page_html"],
    "image": ["image_url"],
    "rank": ["position"],
    "description": ["query_description"],
    "navigational": [],
    "question": ["is_question"],
    "popularity": [],
    "performance": [],
    "snippet_made": [],
    "check_only": [],
}
TOPIC_SCHEMA: TableSchema = {name: PAIR_SCHEMA[name] for name in QUERY_FEATURES} | {
    "query_id": [*QUERY_ID_ALIASES, "id", "number"],
    "query": [*QUERY_ALIASES, "text", "title"],
    "description": ["desc", "query_description"],
}
DOCUMENT_SCHEMA: TableSchema = {name: PAIR_SCHEMA[name] for name in ("url", "title", "body", "html")} | {
    "doc_id": [*DOC_ID_ALIASES, "id"]
}

BOOLEAN_COLUMNS = ("late", "seen_before", "corrected", "opened_live")
_DURATION_COLUMNS = ("uts_ms", "utsb_ms", "benefit_ms", "evidence_ms")
INTEGER_COLUMNS = ("position", "instructions_version", "consent_version", *_DURATION_COLUMNS)
DATETIME_COLUMNS = ("started_at", "locked_at", "finished_at")
_EXPORT_COLUMNS = (
    "benefit reason judgment_id status kind excluded simulated skip_cause note highlights body_digest grades"
)
LABEL_SCHEMA: TableSchema = {
    "query_id": QUERY_ID_ALIASES,
    "query": [*QUERY_ALIASES, "question"],
    "doc_id": DOC_ID_ALIASES,
    "url": URL_ALIASES,
    "assessor": ["assessor_id", "worker", "worker_id", "annotator", "annotator_id", "judge", "rater", "user"],
    "pseudonym": [],
    "uts_label": ["uts", "snippet_label"],
    "utsb_label": ["utsb", "page_label"],
    "label": LABEL_ALIASES,
    "score": [],  # BEIR's name for a label; the lowest precedence
    **dict.fromkeys([*_EXPORT_COLUMNS.split(), *BOOLEAN_COLUMNS, *INTEGER_COLUMNS, *DATETIME_COLUMNS], ()),
    **dict.fromkeys(["ruling", "ruling_note", "adjudicator", "ruled_at", "shown_query"], ()),
    **dict.fromkeys(["label_set", "label_source"], ()),
    **dict.fromkeys(["shown_result", "superseded", "marked_images", "views_used"], ()),
}
UTSB_LABEL_COLUMNS = ("utsb_label", "label", "score")  # in order of precedence
