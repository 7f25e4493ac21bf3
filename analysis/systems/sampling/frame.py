"""The sampling frame: the pairs that bear on a score, with each run's rank of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from django.db.models import BooleanField, ExpressionWrapper
from scipy import sparse

from analysis.stats.gain_prediction import GainPredictor, ModelOutput
from analysis.stats.holes import HOLE_DEPTH
from analysis.stats.measure_specs import Measure
from analysis.stats.sample_design import Floats, Integers, Mask
from analysis.systems.runs import System, list_systems
from annotation.judging import slots
from annotation.label_sets.loading import PairKey
from annotation.models import Study
from jobs.errors import InputError
from jobs.progress import Progress

NO_PAIR = 0  # the pair id of a labelled result that is not among the study's pairs
_FEATURE_DEPTH = 100  # ranks beyond a measure's cut-off still help to predict a grade


@dataclass(frozen=True)
class SampleFrame:
    """Arrays and lists have an entry for each pair, in the order of `keys`, which is sorted."""

    query_keys: list[str]  # the queries that a score is the mean of
    keys: list[PairKey]
    pair_ids: list[int]
    query_indexes: Integers
    texts: list[str]
    is_set_aside: Mask
    ranks: Integers  # by run and pair; 0 if the run lacks the pair
    hole_ranks: sparse.csr_array  # by run and top result that cannot be judged

    def compute_weights(self, measure: Measure) -> Floats:
        """Return the weight of each pair's gain in each run's mean score."""
        weights = measure.compute_rank_weights(np.arange(1, self.ranks.max(initial=0) + 1))
        return np.asarray(np.append(0, weights / len(self.query_keys))[self.ranks])

    def build_predictor(self, output: ModelOutput | None) -> GainPredictor:
        """Return the regression of gains on `output`, the runs' ranks, the query and the text."""
        discounts = np.where(self.ranks > 0, 1 / np.log2(self.ranks.clip(min=1) + 1), 0)
        return GainPredictor(self.query_indexes, discounts, output, self.texts)

    def align_values(self, values: Mapping[PairKey, float]) -> Floats:
        """Return `values` as an array, with NaN for the pairs that it lacks."""
        return np.array([values.get(key, np.nan) for key in self.keys], dtype=np.float64)


def load_frame(
    study: Study,
    systems: Sequence[System],
    measures: Sequence[Measure],
    progress: Progress,
    *,
    labelled_keys: Collection[PairKey] = (),
    sampled_ids: Collection[int] = (),
) -> SampleFrame:
    """Return the judgeable or labelled results within the cut-off of `measures`, and the pairs `sampled_ids`.

    Raises:
        InputError: No run has a pair that can be judged.
    """
    pool = _load_pool(study, labelled_keys)
    answered = {key for system in [*list_systems(study), *systems] for key in system.list_query_keys()}
    query_indexes = {key: index for index, key in enumerate(sorted(answered & {query for query, _ in pool}))}
    keys = sorted(key for key in pool if key[0] in query_indexes)
    cutoffs = [measure.cutoff for measure in measures]
    cutoff = None if None in cutoffs else max(filter(None, cutoffs))
    ranks, hole_ranks = _load_ranks(systems, keys, cutoff, progress)
    is_scored = ((ranks > 0) & (ranks <= (cutoff or ranks.max(initial=0)))).any(axis=0)
    if not is_scored.any():
        raise InputError(
            f"No run of {study.slug} ranks a pair that can be judged. Import the runs' results as pairs, "
            "with their texts."
        )
    indexes = np.flatnonzero(is_scored | [pool[key][0] in sampled_ids for key in keys])
    keys = [keys[index] for index in indexes]
    pair_ids, texts, skip_counts = zip(*(pool[key] for key in keys), strict=True)
    return SampleFrame(
        list(query_indexes),
        keys,
        list(pair_ids),
        np.array([query_indexes[query_key] for query_key, _ in keys]),
        list(texts),
        np.array(skip_counts) >= slots.SKIP_LIMIT,
        ranks[:, indexes].astype(np.int64),
        hole_ranks,
    )


def _load_pool(study: Study, labelled_keys: Collection[PairKey]) -> dict[PairKey, tuple[int, str, int]]:
    """Return the id, text and skip count of each result that full judging would give a label."""
    lacks_content = ExpressionWrapper(slots.match_missing_content(study), BooleanField())
    rows = study.pairs.filter(check_only=False).values_list(
        "query__key", "document__key", "pk", "title", "snippet", "skips", lacks_content
    )
    pool = {
        (query_key, doc_key): (pair_id, f"{title} {snippet}", skip_count)
        for query_key, doc_key, pair_id, title, snippet, skip_count, lacks_content in rows.iterator()
        if not lacks_content or (query_key, doc_key) in labelled_keys
    }
    return dict.fromkeys(labelled_keys, (NO_PAIR, "", 0)) | pool


def _load_ranks(
    systems: Sequence[System], keys: Sequence[PairKey], cutoff: int | None, progress: Progress
) -> tuple[Integers, sparse.csr_array]:
    """Return each system's ranks of `keys`, and of its other top results for the same queries."""
    indexes_by_query: dict[str, dict[str, int]] = {}
    for index, (query_key, doc_key) in enumerate(keys):
        indexes_by_query.setdefault(query_key, {})[doc_key] = index
    ranks = np.zeros((len(systems), len(keys)), dtype=np.int64)
    hole_depth = min(cutoff or HOLE_DEPTH, HOLE_DEPTH)
    hole_indexes: dict[PairKey, int] = {}
    holes: list[tuple[int, int, int]] = []
    for run, system in enumerate(systems):
        progress("Reading runs", run, len(systems))
        for query_key, doc_keys in system.iter_doc_keys(cutoff and max(cutoff, _FEATURE_DEPTH)):
            if (indexes := indexes_by_query.get(query_key)) is None:
                continue
            for rank, doc_key in enumerate(doc_keys, 1):
                if doc_key in indexes:
                    ranks[run, indexes[doc_key]] = rank
                elif rank <= hole_depth:
                    holes.append(
                        (rank, run, hole_indexes.setdefault((query_key, doc_key), len(hole_indexes)))
                    )
    values, rows, columns = np.array(holes, dtype=np.int64).reshape(-1, 3).T
    return ranks, sparse.csr_array((values, (rows, columns)), shape=(len(systems), len(hole_indexes)))
