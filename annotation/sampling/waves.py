"""Storing and discarding a sample's waves, and their progress."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q

from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging import slots
from annotation.label_sets.loading import LoadedLabels, PairKey, load_labels
from annotation.models import Judgment, Pair, Study, StudyState
from annotation.models.labels import HUMAN_SET_NAME
from annotation.models.samples import SampledPair, SampleWave
from annotation.sampling import is_sampled
from annotation.studies import require_unarchived
from jobs.errors import InputError

# Once no label can arrive, a wave is used if at most this share lacks one without having been skipped.
MAX_MISSING_SHARE = 0.2
SAMPLE_EXPORT_NOTE = "These labels are a sample, so plain scores on them are too low. Use `compare`."


@dataclass
class WaveProgress:
    number: int
    drawn: int = 0  # pairs, without the prelabelled ones
    prelabelled: int = 0
    labelled: int = 0
    skipped: int = 0  # unlabelled, and skipped by an assessor
    pending: int = 0  # unlabelled, and still on offer or leased
    below_overlap: int = 0  # labelled, and waiting for further assessors

    @property
    def is_complete(self) -> bool:
        missing_count = self.drawn - self.labelled - self.skipped
        return not self.pending and missing_count <= MAX_MISSING_SHARE * self.drawn


def store_wave(wave: SampleWave, drawn_ids: Sequence[int], prelabelled_ids: Sequence[int]) -> None:
    """Save `wave` and open its pairs, in one transaction. The first wave closes all other pairs.

    Raises:
        InputError: The study is archived, or its sample or pairs changed after `wave` was drawn.
    """
    study = wave.study
    entries = [SampledPair(pair_id=pair_id) for pair_id in drawn_ids]
    entries += [SampledPair(pair_id=pair_id, prelabelled=True) for pair_id in prelabelled_ids]
    with study.lock_for_write():
        study.refresh_from_db()
        require_unarchived(study)
        if study.sample_waves.count() + 1 != wave.number:
            raise InputError(f"The sample of {study.slug} changed during the draw. Review it and try again.")
        open_pairs = Pair.stored.filter(study=study, open_slots__gt=0)
        if wave.number == 1:
            Pair.stored.filter(study=study, queued=True).update(queued=False)
            open_pairs.filter(extra_overlap=0).update(open_slots=0)
            slots_to_recount = list(open_pairs.values_list("pk", flat=True))
        else:
            # Estimates need the earlier waves first. An exclusion can reopen any of their pairs.
            Pair.stored.filter(study=study, sample_entry__isnull=False).update(queued=True)
            slots_to_recount = []
        wave.save()
        for chunk in batched(entries, SQL_BATCH_SIZE):
            pairs = Pair.stored.filter(pk__in=[entry.pair_id for entry in chunk])
            if pairs.count() != len(chunk):
                raise InputError(f"Pairs of {study.slug} were removed during the draw. Try again.")
            for entry in chunk:
                entry.wave = wave
            SampledPair.objects.bulk_create(chunk)
        for ids in batched([*slots_to_recount, *drawn_ids], SQL_BATCH_SIZE):
            slots.update_open_slots(study, Pair.stored.filter(pk__in=ids))


def discard_sample(study: Study) -> None:
    """Delete the waves, and open every pair again. Labels are kept."""
    with study.lock_for_write():
        require_unarchived(study)
        Pair.stored.filter(study=study, queued=True, sample_entry__isnull=False).update(queued=False)
        SampledPair.objects.filter(wave__study=study).delete()
        study.sample_waves.all().delete()
    slots.recount_slots(study)


def load_probabilities(study: Study, wave_number: int) -> dict[int, float]:
    """Return the inclusion probability of each pair id after `wave_number`; 0 is before the first wave."""
    rows = study.sample_waves.filter(number=wave_number).values_list("probabilities", flat=True).first()
    return dict(rows or [])


def load_wave_numbers(study: Study) -> dict[int, int]:
    """Return the wave of each pair id in the sample."""
    return dict(SampledPair.objects.filter(wave__study=study).values_list("pair", "wave__number"))


def compute_wave_progress(
    study: Study, labelled_keys: Container[PairKey] | None = None, *, uses_assessors: bool = True
) -> list[WaveProgress]:
    """Count each wave's pairs by state.

    Args:
        study: A study, which need not be sampled.
        labelled_keys: The pairs that have a label. The default is those with a UTSB label that counts.
        uses_assessors: Whether the labels include the study's own, so that further ones can arrive.
    """
    numbers = study.sample_waves.values_list("number", flat=True)
    waves = {number: WaveProgress(number) for number in numbers}
    is_leased = Exists(Judgment.stored.filter(pair=OuterRef("pk"), lease_until__isnull=False))
    rows = study.pairs.filter(sample_entry__wave__in=study.sample_waves.values("pk")).values_list(
        "sample_entry__wave__number",
        "sample_entry__prelabelled",
        "query__key",
        "document__key",
        "skips",
        ExpressionWrapper(Q(open_slots__gt=0) | is_leased, BooleanField()),
        ExpressionWrapper(match_labelled(study), BooleanField()),
    )
    can_receive_labels = uses_assessors and study.state != StudyState.CLOSED
    for number, is_prelabelled, query_key, doc_key, skip_count, is_open, has_label in rows:
        wave = waves[number]
        if is_prelabelled:
            wave.prelabelled += 1
            continue
        wave.drawn += 1
        if has_label if labelled_keys is None else (query_key, doc_key) in labelled_keys:
            wave.labelled += 1
            wave.below_overlap += bool(is_open and can_receive_labels)
        elif skip_count:
            wave.skipped += 1
        else:
            wave.pending += bool(is_open and can_receive_labels)
    return list(waves.values())


def match_labelled(study: Study) -> Q:
    """Match the pairs with a UTSB label in `human`, or in a set that counts as judged."""
    judgments = Judgment.objects.counted().filter(pair=OuterRef("pk"))
    return Q(Exists(judgments)) | Q(adjudication__isnull=False) | slots.match_already_judged(study)


def count_complete_waves(waves: Sequence[WaveProgress]) -> int:
    """Return how many waves from the first are complete. A later one is no sample without the earlier."""
    return next((index for index, wave in enumerate(waves) if not wave.is_complete), len(waves))


def find_unlabelled_pairs(study: Study, labels: LoadedLabels) -> set[PairKey]:
    """Return the pairs that could be drawn and that `labels` lack, if those are the labels of a sample.

    They are if they include the study's own judgments, or if `_is_judged_from_sample`. While the result is
    not empty, a plain score on `labels` is wrong.
    """
    if labels.is_model_labelled or not (wave_count := study.sample_waves.count()):
        return set()
    probabilities = load_probabilities(study, wave_count)
    rows = study.pairs.values_list("pk", "query__key", "document__key").iterator()
    drawable_keys = {(query_key, doc_key) for pk, query_key, doc_key in rows if pk in probabilities}
    labelled_keys = set(labels.grades)
    if HUMAN_SET_NAME in labels.names or _is_judged_from_sample(study, labelled_keys, drawable_keys):
        return drawable_keys - labelled_keys
    return set()


def _is_judged_from_sample(study: Study, labelled_keys: set[PairKey], drawable_keys: set[PairKey]) -> bool:
    """Return whether the imported labels `labelled_keys` follow the sample, apart from any additional ones.

    Qrels that are independent of the draw cover drawn and undrawn pairs at similar rates. Sparse ones can
    favour the drawn pairs, which rank higher, but have neither most of a wave nor most labels in the sample.
    """
    wave_numbers = {(query_key, doc_key): wave for query_key, doc_key, _, wave in iter_sample_rows(study)}
    if not (outside_keys := labelled_keys - wave_numbers.keys()):
        return True
    if not (undrawn_keys := drawable_keys - wave_numbers.keys()):
        return False

    def compute_labelled_share(keys: set[PairKey]) -> float:
        return len(keys & labelled_keys) / max(len(keys), 1)

    drawn_share = compute_labelled_share({key for key, wave in wave_numbers.items() if wave == 1})
    has_most_of_sample = drawn_share >= 1 - MAX_MISSING_SHARE or 2 * len(outside_keys) < len(labelled_keys)
    return has_most_of_sample and 2 * compute_labelled_share(undrawn_keys) < drawn_share


def find_partly_sampled_queries(study: Study, label_name: str) -> set[str]:
    """Return the queries for which the set `label_name` has only a sample of the labels."""
    if not is_sampled(study):
        return set()
    return {query_key for query_key, _ in find_unlabelled_pairs(study, load_labels(study, [label_name]))}


def iter_sample_rows(study: Study) -> Iterator[tuple[str, str, float, int]]:
    """Yield each sampled pair's query id, document id, final probability and wave (0 if prelabelled)."""
    probabilities = load_probabilities(study, study.sample_waves.count())
    pairs = study.pairs.filter(sample_entry__isnull=False).order_by("query__key", "document__key")
    fields = "pk", "query__key", "document__key", "sample_entry__wave__number", "sample_entry__prelabelled"
    for pair_id, query_key, doc_key, number, is_prelabelled in pairs.values_list(*fields):
        yield query_key, doc_key, probabilities[pair_id], 0 if is_prelabelled else number
