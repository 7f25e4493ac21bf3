"""The cache of comparisons, which lets the Systems pages open without reading a run."""

import hashlib
import json
from dataclasses import replace
from typing import Any

from django.db.models import Count, Sum

from analysis.models import Comparison
from analysis.systems.config import ComparisonOptions
from annotation.models import Judgment, Label, Study
from annotation.models.runs import RankedList, Score
from jobs import attempts, queue
from jobs.models import Job
from jobs.progress import Progress, ignore_progress
lazy from analysis.systems.comparison import compare_systems

COMPARISON_JOB = "analysis.systems.tasks.run_comparison"
LONG_KEYS = ("decisive_holes", "scores", "tests")

_FORMAT_VERSION = 2  # raise it when `compare_systems` changes a key or a figure
_MAX_COMPARISONS = 20  # for each study
# A request computes up to about two seconds of work. The unit of cost is one packed result.
_MAX_INLINE_COST, _ROW_COST, _PAIR_COST, _RANDOMISATION_PAIR_COST = 3_000_000, 10, 10, 200


def update_comparison(
    study: Study, options: ComparisonOptions, progress: Progress = ignore_progress
) -> dict[str, Any]:
    """Compare the systems of `study`, cache the result, and return it."""
    # The inputs are identified first, so a change while they are read leaves the result stale.
    fields = {"inputs_digest": compute_inputs_digest(study)}
    result = compare_systems(study, options, progress)
    # A page names the default set, but not the sets that a sampled study adds to `human`.
    options = replace(options, labels=options.labels or tuple(result["labels"]["names"][:1]))
    fields |= {key: result.get(key, []) for key in LONG_KEYS}
    summary = {key: value for key, value in result.items() if key not in LONG_KEYS}
    comparisons = Comparison.objects.filter(study=study)
    with study.lock_for_write(changes_results=False):
        attempts.confirm()
        comparisons.filter(options_digest=(digest := _hash_json(options.to_json()))).delete()
        comparisons.create(study=study, options_digest=digest, summary=summary, **fields)
        old_ids = list(comparisons.order_by("-pk").values_list("pk", flat=True)[_MAX_COMPARISONS:])
        comparisons.filter(pk__in=old_ids).delete()
    return result


def find_comparison(study: Study, options: ComparisonOptions, *long_keys: str) -> Comparison | None:
    """Return the cached comparison, which may be stale, with those of LONG_KEYS in `long_keys` loaded."""
    comparisons = Comparison.objects.filter(study=study, options_digest=_hash_json(options.to_json()))
    return comparisons.defer(*(key for key in LONG_KEYS if key not in long_keys)).first()


def compute_inputs_digest(study: Study) -> str:
    """Return a hash that changes whenever a comparison of `study` could."""
    return _hash_json(
        [
            _FORMAT_VERSION,
            list(Study.stored.filter(pk=study.pk).values_list("revision", "slug")),
            list(study.runs.filter(published=True).order_by("pk").values_list("pk", flat=True)),
            list(study.label_sets.order_by("pk").values_list("pk", "name", "source")),
        ]
    )


def is_quick(study: Study, options: ComparisonOptions) -> bool:
    """Return whether the comparison is small enough to compute within a request."""
    runs = study.runs.filter(published=True)
    packed = RankedList.objects.filter(run__in=runs).aggregate(size=Sum("size", default=0), count=Count("pk"))
    row_count = packed["count"] + Score.objects.filter(run__in=runs).count() + study.pairs.count()
    row_count += (
        Judgment.stored.filter(study=study).count() + Label.stored.filter(label_set__study=study).count()
    )
    pair_cost = _RANDOMISATION_PAIR_COST if options.test == "randomisation" else _PAIR_COST
    test_cost = packed["count"] * (2 if options.baseline else runs.count()) * pair_cost
    return bool(packed["size"] + row_count * _ROW_COST + test_cost <= _MAX_INLINE_COST)


def start_comparison(study: Study, options: ComparisonOptions) -> Job:
    """Queue a job that updates the cached comparison, and return it."""
    arguments = {"study_id": study.pk, "options": options.to_json()}
    title = "Compare systems"
    return queue.start(
        COMPARISON_JOB, owner=study.owner_key, title=title, arguments=arguments, restricted=False
    )


def find_job(study: Study, options: ComparisonOptions) -> Job | None:
    """Return the newest job for `options`, if it is among the study's latest."""
    jobs = Job.objects.filter(owner=study.owner_key, path=COMPARISON_JOB).order_by("-pk")[:_MAX_COMPARISONS]
    return next((job for job in jobs if job.arguments["options"] == options.to_json()), None)


def delete_comparisons(study: Study, **kwargs: Any) -> None:
    """Delete the cached comparisons of `study`."""
    Comparison.objects.filter(study=study).delete()


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
