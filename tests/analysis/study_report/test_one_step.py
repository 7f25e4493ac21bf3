"""The report of a study that has no UTS labels."""

import re

import krippendorff
import pytest

from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Adjudication, Role
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study

URL = "/studies/eggs/results/"


def test_a_one_step_report_has_agreement_and_nothing_about_two_views(db, report):
    study = make_study(queries=0, protocol="one-step")
    members = [add_member(study) for _ in range(2)]
    labels = [[n % 5 for n in range(40)], [min(n % 5 + (n % 3 == 0), 4) for n in range(40)]]
    for n in range(40):
        pair = add_pair(study, f"q{n % 7}", f"d{n}", body="", url="", snippet="")
        for member, member_labels in zip(members, labels, strict=True):
            add_judgment(member, pair, None, member_labels[n], benefit="", reason="", utsb_ms=2000)
    Adjudication.objects.create(pair=pair, utsb_label=0)
    label_set = create_label_set(study, "gpt", source="model", grade_count=5)
    add_labels(label_set, {(f"q{n % 7}", f"d{n}"): labels[0][n] for n in range(40)}, "utsb")

    results = report("eggs")
    expected_alpha = krippendorff.alpha(labels, level_of_measurement="ordinal")
    assert results["agreement"]["utsb"]["alpha"] == pytest.approx(expected_alpha)
    assert results["assessors"]["judgments"] == 80
    assert results["assessors"]["answer"].startswith("This does not apply")
    client = create_client(add_member(study, Role.RESEARCHER))
    keys = [page.slug for page in client.get(URL).context["pages"]]
    assert keys == ["agreement", "llm", "record"]
    for path in ["", "agreement/", "llm/"]:
        assert not re.findall(r"UTS|snippet|after the page|both labels", client.get(URL + path).text), path
    assert "UTS label" not in client.get(URL + "record/").text
