"""A study and its assessor, for measuring the cost of a cap on HITs per query."""

import time

lazy from annotation.judging import assignment, steps
lazy from annotation.judging.hits import Hit
lazy from annotation.models import Batch, Document, HitStatus, Judgment, Member, Pair, Query, Sighting, Study


def create_assessor(pair_count: int, query_size: int, query_cap: int | None, finished_count: int) -> Member:
    """Create a study at overlap 3, and its one assessor, who has finished `finished_count` HITs."""
    study = Study.objects.create(slug=f"study-{Study.objects.count()}", query_cap=query_cap)
    owners = {"study": study, "batch": Batch.objects.create(study=study, published=True)}
    queries = Query.stored.bulk_create(
        Query(key=str(index), text="egg", **owners) for index in range(pair_count // query_size)
    )
    documents = Document.stored.bulk_create(
        Document(key=str(index), body=f"Page {index}", digest=f"{index:032}", **owners)
        for index in range(pair_count)
    )
    pairs = Pair.stored.bulk_create(
        Pair(query=queries[index // query_size], document=document, open_slots=3, **owners)
        for index, document in enumerate(documents)
    )
    member = Member.objects.create(study=study)
    allowed = [pair for index, pair in enumerate(pairs) if index % query_size < (query_cap or query_size)]
    judged = allowed[:finished_count]
    answer = {"status": HitStatus.FINISHED, "uts_label": 2, "utsb_label": 2, "benefit": "not_needed"}
    Judgment.stored.bulk_create(
        Judgment(study=study, member=member, pair=pair, holds_slot=True, **answer) for pair in judged
    )
    Sighting.objects.bulk_create(Sighting(member=member, digest=pair.document.digest) for pair in judged)
    Pair.stored.filter(pk__in=[pair.pk for pair in judged]).update(open_slots=2)
    return member


def complete_hit(member: Member) -> float:
    """Assign and answer one HIT, and return the seconds that its assignment took."""
    with member.study.lock_for_write():
        start = time.perf_counter()
        hit = assignment.assign_hit(member)
        seconds = time.perf_counter() - start
        assert isinstance(hit, Hit), hit
        locked = steps.lock_label(member, hit, {"uts_label": "2"})
        assert locked
        steps.finish_hit(member, locked, {"utsb_label": "2", "benefit": "not_needed"})
    return seconds
