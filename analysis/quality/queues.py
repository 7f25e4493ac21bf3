"""The review queues of an audit: disputed pairs, uncertain pairs, and each model's disputes with people."""

from django.urls import reverse

from analysis.models import Audit
from annotation.models import Study

MAX_QUEUE_LENGTH = 1000
CONFIDENCE_THRESHOLDS = (50, 60, 70, 80, 90)  # in per cent
DEFAULT_THRESHOLD = 60
UNCERTAIN_QUEUE = "uncertain"


def build_queue_url(study: Study, queue_name: str) -> str:
    """Return the URL of the page that lists a queue. `queue_name` is as for `list_queued_pairs`."""
    if queue_name == UNCERTAIN_QUEUE:
        return reverse("uncertain-pairs", args=[study.slug])
    return reverse("review", args=[study.slug], query={"model": queue_name} if queue_name else None)


def list_queued_pairs(audit: Audit | None, queue_name: str) -> list[int]:
    """Return the pair ids of a queue, in order.

    `queue_name` is "" for disputed pairs, UNCERTAIN_QUEUE, or the pk of a model-labelled set.
    """
    if audit is None:
        return []
    entries = {name: disputes["pairs"] for name, disputes in audit.model_disputes.items()}
    entries |= {"": audit.disputes, UNCERTAIN_QUEUE: audit.uncertain}
    return [entry[0] for entry in entries.get(queue_name, [])]
