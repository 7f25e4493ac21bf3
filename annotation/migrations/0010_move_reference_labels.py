"""Move each study's reference labels, and the records that undo their imports, into the set `reference`."""

from typing import Any

from django.core.management.color import no_style
from django.db import migrations

_CHUNK_SIZE = 2000


def move_reference_labels(apps: Any, schema_editor: Any) -> None:
    row_change_model = apps.get_model("annotation", "RowChange")
    label_changes = row_change_model.objects.filter(model_name="referencelabel")
    max_changed_id = label_changes.order_by("key").values_list("key", flat=True).last()
    for study in apps.get_model("annotation", "Study").objects.all():
        if label_set := _create_label_set(apps, study):
            # Rows keep their ids, by which RowChange refers to them.
            schema_editor.execute(
                "INSERT INTO annotation_label (id, label_set_id, batch_id, query_key, doc_key, view, grade) "
                "SELECT id, %s, batch_id, query_key, doc_key, 'utsb', grade FROM annotation_referencelabel "
                "WHERE study_id = %s",
                [label_set.pk, study.pk],
            )
            _convert_changes(row_change_model, label_set)
    row_change_model.objects.filter(model_name="study").delete()
    schema_editor.execute("DELETE FROM annotation_referencelabel")
    _reserve_ids(apps, schema_editor, max_changed_id)


def _create_label_set(apps: Any, study: Any) -> Any:
    """Return the study's new set, or None if it has no label and no undo can restore one."""
    changes = apps.get_model("annotation", "RowChange").objects.filter(batch__study=study)
    labels = apps.get_model("annotation", "ReferenceLabel").objects.filter(study=study)
    label_changes = changes.filter(model_name="referencelabel")
    batch_ids = {*labels.values_list("batch", flat=True), *label_changes.values_list("batch", flat=True)}
    if not batch_ids:
        return None
    scale_changes = changes.filter(model_name="study").order_by("pk")
    batch_ids.update(scale_changes.values_list("batch", flat=True))
    last_change = scale_changes.last()
    last_scale = last_change.new_values["reference_grades"] if last_change else len(study.grades)
    batches = apps.get_model("annotation", "Batch").objects.filter(pk__in=batch_ids)
    return apps.get_model("annotation", "LabelSet").objects.create(
        study=study,
        batch=batches.order_by("-published", "pk").first(),
        name="reference",
        grade_count=study.reference_grades or last_scale,
    )


def _convert_changes(row_change_model: Any, label_set: Any) -> None:
    """Point the study's changes at `Label`, and give each replacing import one change of the `LabelSet`."""
    changes = row_change_model.objects.filter(batch__study=label_set.study_id)
    label_changes = changes.filter(model_name="referencelabel")
    replacing_ids = set(label_changes.values_list("batch", flat=True))
    for change in changes.filter(model_name="study"):
        if old_scale := change.old_values["reference_grades"]:
            change.model_name, change.key = "labelset", label_set.pk
            change.old_values = {"grade_count": old_scale}
            change.new_values = {"grade_count": change.new_values["reference_grades"]}
            change.save()
            replacing_ids.discard(change.batch_id)
    unchanged = {"old_values": {"source": "human"}, "new_values": {"source": "human"}}
    for batch_id in sorted(replacing_ids):
        changes.create(
            batch_id=batch_id, model_name="labelset", key_field="id", key=label_set.pk, **unchanged
        )
    while chunk := list(label_changes[:_CHUNK_SIZE]):
        for change in chunk:
            change.model_name = "label"
            if change.new_values is None and change.old_values:  # a deleted row
                del change.old_values["study_id"]
                change.old_values |= {"label_set_id": label_set.pk, "view": "utsb"}
            change.save(update_fields=["model_name", "old_values"])


def _reserve_ids(apps: Any, schema_editor: Any, max_changed_id: int | None) -> None:
    """Advance the id sequence of `Label` past the copied rows, and past those that an undo would restore."""
    label_model = apps.get_model("annotation", "Label")
    placeholder = None
    if max_changed_id and not label_model.objects.filter(pk__gte=max_changed_id).exists():
        label_set = apps.get_model("annotation", "LabelSet").objects.first()
        placeholder = label_set.labels.create(pk=max_changed_id, batch_id=label_set.batch_id, grade=0)
    for statement in schema_editor.connection.ops.sequence_reset_sql(no_style(), [label_model]):
        schema_editor.execute(statement)
    if placeholder:
        placeholder.delete()


class Migration(migrations.Migration):
    dependencies = [("annotation", "0009_label_sets")]
    operations = [migrations.RunPython(move_reference_labels)]
