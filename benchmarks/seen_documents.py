"""The CPU time of assigning and storing a HIT, for an assessor who has seen most documents.

python -m benchmarks.seen_documents
"""

import os
import tempfile
import time

import django
from django.core.management import call_command

from tests.support.query_caps import complete_hit, create_assessor
lazy from annotation.models import Sighting

PAIR_COUNT, QUERY_SIZE, HIT_COUNT = 12_000, 12, 200


def measure_hit(seen_count: int, seen_share: float) -> float:
    """Return a HIT's milliseconds, having seen the first `seen_count` bodies and `seen_share` of others."""
    member = create_assessor(PAIR_COUNT, QUERY_SIZE, None, 0)
    indexes = [index for index in range(PAIR_COUNT) if index < seen_count or index % 10 < 10 * seen_share]
    Sighting.objects.bulk_create(Sighting(member=member, digest=f"{index:032}") for index in indexes)
    complete_hit(member)
    start = time.process_time()
    for _ in range(HIT_COUNT):
        complete_hit(member)
    return 1000 * (time.process_time() - start) / HIT_COUNT


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"QRELAB_HOME": home, "DJANGO_SETTINGS_MODULE": "qrelab.settings"}
        django.setup()
        call_command("migrate", verbosity=0)
        print(f"None seen: {measure_hit(0, 0):.2f} ms")
        print(f"The first 75% seen, and 90% of the rest: {measure_hit(9000, 0.9):.2f} ms")
