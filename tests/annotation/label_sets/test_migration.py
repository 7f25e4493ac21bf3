"""Reference labels that version 0.2.0 stored, with the records that undo their imports."""

from importlib import import_module

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from annotation.label_sets.loading import load_labels
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Batch, LabelSet, RowChange

migration = import_module("annotation.migrations.0010_move_reference_labels")


@pytest.mark.django_db(transaction=True)
def test_migrated_replacements_can_be_undone(study, run_command):
    """Import 1 adds a, b and c on 3 grades; 2 rescales, regrades a and drops c; 3 only drops b."""
    apps = MigrationLoader(connection).project_state(("annotation", "0009_label_sets")).apps
    old_label_model, old_study_model = (
        apps.get_model("annotation", name) for name in ("ReferenceLabel", "Study")
    )
    scale_field = old_study_model._meta.get_field("reference_grades")
    first, second, third = (Batch.objects.create(study=study, published=True) for _ in range(3))
    row = {"study_id": study.pk, "batch_id": first.pk, "query_key": "q1"}
    for batch, model_name, key, old_values, new_values in [
        (first, "study", study.pk, {"reference_grades": None}, {"reference_grades": 3}),
        (second, "referencelabel", 1, {"grade": 2}, {"grade": 3}),
        (second, "referencelabel", 3, row | {"id": 3, "doc_key": "c", "grade": 0}, None),
        (second, "study", study.pk, {"reference_grades": 3}, {"reference_grades": 4}),
        (third, "referencelabel", 2, row | {"id": 2, "doc_key": "b", "grade": 1}, None),
    ]:
        values = {"old_values": old_values, "new_values": new_values}
        RowChange.objects.create(batch=batch, model_name=model_name, key_field="id", key=key, **values)
    with connection.schema_editor() as editor:
        editor.create_model(old_label_model)
        editor.execute(f"ALTER TABLE annotation_study ADD COLUMN {scale_field.column} smallint DEFAULT 4")
    try:
        old_label_model.objects.create(id=1, doc_key="a", grade=3, **row)
        with connection.schema_editor() as editor:
            migration.move_reference_labels(apps, editor)
    finally:
        with connection.schema_editor() as editor:
            editor.delete_model(old_label_model)
            editor.execute(f"ALTER TABLE annotation_study DROP COLUMN {scale_field.column}")

    def load_reference():
        labels = load_labels(study, ["reference"])
        return labels.grade_count, {doc: grade for (_, doc), grade in labels.grades.items()}

    assert load_reference() == (4, {"a": 3})
    add_labels(
        create_label_set(study, "later", source="human", grade_count=2), {("q1", "x"): 0, ("q1", "y"): 1}
    )
    run_command("undo_import", "eggs", third.pk)
    assert load_reference() == (4, {"a": 3, "b": 1})
    run_command("undo_import", "eggs", second.pk)
    assert load_reference() == (3, {"a": 2, "b": 1, "c": 0})
    run_command("undo_import", "eggs", first.pk)
    assert LabelSet.stored.get().name == "later"
