from typing import Any

from django.db import migrations, models
from django.db.models import Exists, F, OuterRef, Q


def count_check_answers(apps: Any, schema_editor: Any) -> None:
    """Apply the rule of `annotation.hit.slots.count_check_answers` to the stored answers of open studies.

    The figures of a closed or paused study may be published, so they change only once it is reopened.
    """
    judgments, pairs, studies = (
        apps.get_model("annotation", name)._base_manager for name in ("Judgment", "Pair", "Study")
    )
    later_work = judgments.filter(
        member=OuterRef("member"), pk__gte=OuterRef("pk"), kind__in=["study", "gold"], batch=None
    )
    answers = judgments.filter(
        Q(member__qualified=True) | Exists(later_work),
        ~Q(kind="study"),
        Q(seen_before=False) | Q(study__allow_seen=True),
        study__state="open",
        status="finished",
        batch=None,
        member__excluded=False,
        pair__open_slots__gt=0,
    )
    rows = answers.order_by("pk").values_list(
        "pk", "pair", "study", "member", "pair__query", "study__query_cap"
    )
    for judgment_id, pair_id, study_id, member_id, query_id, query_cap in list(rows):
        labels = judgments.filter(member=member_id, pair__query=query_id, kind="study").exclude(
            uts_label=None
        )
        if query_cap is not None and labels.count() >= query_cap:
            continue
        if pairs.filter(pk=pair_id, open_slots__gt=0).update(open_slots=F("open_slots") - 1):
            judgments.filter(pk=judgment_id).update(served_as=F("kind"), kind="study", holds_slot=True)
            studies.filter(pk=study_id).update(revision=F("revision") + 1)


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0002_lifecycle"),
    ]

    operations = [
        migrations.AddField(
            model_name="judgment",
            name="served_as",
            field=models.CharField(
                blank=True,
                choices=[
                    ("study", "Study"),
                    ("practice", "Practice"),
                    ("qualification", "Qualification"),
                    ("gold", "Gold"),
                ],
                db_default="",
                default="",
                max_length=15,
            ),
        ),
        migrations.AddIndex(
            model_name="judgment",
            index=models.Index(
                condition=models.Q(("served_as__gt", "")),
                fields=["member", "served_as"],
                name="converted_checks",
            ),
        ),
        migrations.RunPython(count_check_answers, migrations.RunPython.noop),
    ]
