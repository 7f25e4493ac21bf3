import pytest
from django.db import IntegrityError
from django.db.models import ProtectedError

from annotation.models import Batch, Judgment, Pair
from tests.support.factories import add_judgment, add_member


@pytest.mark.parametrize(
    ("uts", "utsb", "fields"),
    [
        (1, 1, {"benefit": "revised"}),
        (1, 2, {"benefit": "confirmed"}),
        (1, 2, {"benefit": "not_needed"}),
        (1, 1, {"benefit": ""}),
        (1, 1, {"benefit": "maybe"}),
        (1, 2, {"reason": ""}),
        (1, 2, {"reason": "other", "highlights": [[0, 4]]}),
        (1, 1, {"reason": "other"}),
        (1, 1, {"highlights": [[0, 4]]}),
        (None, 1, {"benefit": "", "reason": ""}),
        (1, None, {"benefit": "", "reason": ""}),
        (1, 7, {}),
        (1, 1, {"status": "locked"}),
        (1, None, {"status": "leased", "benefit": "", "reason": ""}),
        (1, 1, {"late": True, "holds_slot": True}),
        (1, 1, {"kind": "gold", "holds_slot": True}),
    ],
)
def test_the_database_refuses_a_contradiction(study, uts, utsb, fields):
    with pytest.raises(IntegrityError):
        add_judgment(add_member(study), study.pairs.first(), uts, utsb, **fields)


@pytest.mark.parametrize(("uts", "utsb", "benefit"), [(1, 1, ""), (None, 1, ""), (1, 2, "revised")])
def test_an_imported_judgment_may_be_incomplete(study, uts, utsb, benefit):
    pair = study.pairs.first()
    add_judgment(add_member(study), pair, uts, utsb, benefit=benefit, reason="", batch=pair.batch)
    assert Judgment.objects.counted().count() == 1


def test_an_unpublished_import_is_unseen(study):
    draft = Batch.objects.create(study=study, source="draft")
    add_judgment(add_member(study), study.pairs.first(), 1, 1, batch=draft)
    Pair.stored.filter(rank=3).update(batch=draft)
    assert (study.judgments.count(), study.pairs.count()) == (0, 4)


def test_nothing_deletes_a_judgment_by_cascade(study):
    member, pair = add_member(study), study.pairs.first()
    add_judgment(member, pair, 1, 1)
    for owner in (study, member, member.user, pair, pair.query, pair.document, pair.batch):
        with pytest.raises(ProtectedError):
            owner.delete()
