"""The admin's pages in a one-step study."""

import pytest
from django.http import QueryDict

from analysis.systems.forms import ComparisonForm
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Role
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study


@pytest.mark.parametrize("has_uts_labels", [False, True])
def test_the_views_are_offered_only_if_a_set_has_uts_labels(db, has_uts_labels):
    study = make_study(queries=0, protocol="one-step")
    add_judgment(add_member(study), add_pair(study, "q1", "d1"), None, 2)
    label_set = create_label_set(study, "old", source="human", grade_count=5)
    add_labels(label_set, {("q1", "d1"): 1}, "uts" if has_uts_labels else "utsb")
    page = create_client(add_member(study, Role.ADMIN)).get("/studies/eggs/data/label-sets/").text
    assert ("UTS" in page) == has_uts_labels
    fields = ComparisonForm(study, QueryDict(), []).get_advanced_fields()
    assert ("view" in [field.name for field in fields]) == has_uts_labels
