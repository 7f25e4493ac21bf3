"""The counts, notes and sample rows that describe an import of pairs."""

from itertools import islice

from annotation.formats.columns import FIELD_PREFIX
from annotation.formats.errors import format_count, format_list
from annotation.importers.pair_changes import PairDiff
from annotation.importers.pair_rows import ParsedPairs
from annotation.importers.summary import SAMPLE_ROWS, ImportSummary
from annotation.models import Study
from annotation.text.tokens import compute_body_digest

_ONE_STEP_ADVICE = (
    "One-step judging suits them: choose it in Study settings before anyone judges, or create the study with "
    "--protocol one-step."
)


def summarise_pairs(
    study: Study,
    parsed: ParsedPairs,
    diff: PairDiff,
    field_names: list[str],
    *,
    rejudge: bool,
    repeated_count: int,
    outdated_count: int,
) -> ImportSummary:
    """`repeated_count` rows repeat an earlier pair, and `outdated_count` pairs lose their LLM labels."""
    changes = diff.changes
    changed_entries = {id(change.entry) for change in changes}
    counts = dict.fromkeys(["new_pairs", "changed_pairs", "unchanged_pairs"], 0)
    for (query, document), pair in parsed.pairs.items():
        entries = {id(pair), id(parsed.queries[query]), id(parsed.documents[document])}
        state = "new" if not pair.pk else "changed" if entries & changed_entries else "unchanged"
        counts[f"{state}_pairs"] += 1
    empty_ids = {key for key, document in parsed.documents.items() if not document.fields.get("digest")}
    counts |= {
        "queries": len(parsed.queries),
        "documents": len(parsed.documents),
        "pairs_without_a_body": sum(document in empty_ids for _, document in parsed.pairs),
    }
    sample = [_make_sample_row(parsed, diff, field_names, key) for key in islice(parsed.pairs, SAMPLE_ROWS)]
    summary = ImportSummary(counts, sample=sample)
    summary.add_count_note(repeated_count, "row", "merged with an earlier row of the same pair")
    if study.is_one_step:
        del counts["pairs_without_a_body"]
        empty_ids = {key[1] for key in parsed.pairs if not parsed.has_content(key, is_one_step=True)}
    names = format_list(key for key in parsed.documents if key in empty_ids)
    summary.add_count_note(len(empty_ids), "document", f"without text, kept but not handed out: {names}")
    if judged_count := len(diff.judged_pair_ids):
        counts["changed_pairs_to_judge_again" if rejudge else "changed_pairs_that_keep_labels"] = judged_count
    if rejudge and (closed_ids := diff.find_closed_pairs(changes)):
        summary.notes.append(
            f"The labels of {format_count(len(closed_ids), 'changed pair')} are deleted from sets that "
            "count as judged. `undo_import` restores the imported ones."
        )
    if outdated_count:
        summary.notes.append(
            f"The LLM labels of {format_count(outdated_count, 'changed pair')} are deleted, since they "
            "are for the earlier text. The next run of `judge` replaces them."
        )
    if counts["new_pairs"] and study.pk and study.sample_waves.exists():
        summary.notes.append(
            "This study judges a sample, so the new pairs are assigned only if a further wave draws them."
        )
    if parsed.new_pictures:
        counts["pictures_fetched"] = len(parsed.new_pictures)
    summary.notes += parsed.describe_picture_errors()
    if not study.is_one_step and (reason := _find_one_step_reason(parsed)):
        summary.notes.append(f"{reason} {_ONE_STEP_ADVICE}")
    return summary


def _find_one_step_reason(parsed: ParsedPairs) -> str:
    """Return why the new pairs suit a one-step study, or "" unless most of them do."""
    pairs = {key: pair for key, pair in parsed.pairs.items() if not pair.pk}
    repeating_count = card_count = 0
    for (_, key), pair in pairs.items():
        document = parsed.documents[key].fields
        if not document.get("digest"):
            has_card = not pair.fields.keys().isdisjoint(["title", "snippet", "fields"])
            card_count += has_card and not document.get("url")
        elif snippet := pair.fields.get("snippet"):
            repeating_count += compute_body_digest(snippet) == document["digest"]
        else:
            repeating_count += key in parsed.short_body_keys
    share = f"Most new pairs ({max(repeating_count, card_count):,} of {len(pairs):,})"
    if repeating_count > len(pairs) / 2:
        return f"{share} have a snippet that equals their body, so assessors would grade one text twice."
    return f"{share} have no body and no URL to fetch one from." if card_count > len(pairs) / 2 else ""


def _make_sample_row(
    parsed: ParsedPairs, diff: PairDiff, field_names: list[str], key: tuple[str, str]
) -> dict[str, str]:
    pair = diff.fill_pair_fields(key, parsed.pairs[key].fields)
    return {
        "query_id": key[0],
        "query": parsed.queries[key[0]].fields.get("text", ""),
        "doc_id": key[1],
        "url": parsed.documents[key[1]].fields.get("url", ""),
        "title": pair.get("title", ""),
        "snippet": pair.get("snippet", ""),
        # Only the length, since the importing admin may also be an assessor.
        "body": format_count(len(diff.load_body(key[1])), "character"),
        "rank": str(pair.get("rank") or ""),
        "image": pair.get("image", ""),
    } | {FIELD_PREFIX + name: (pair.get("fields") or {}).get(name, "") for name in field_names}
