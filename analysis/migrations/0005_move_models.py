"""Take over StudyLevels from ranking, and hand it three result models. No table changes."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0004_query_index_selections"),
        ("annotation", "0006_deleted_judgment_served_as"),
    ]

    state_operations = [
        migrations.RemoveField(
            model_name="interventionreport",
            name="study",
        ),
        migrations.RemoveField(
            model_name="probing",
            name="study",
        ),
        migrations.CreateModel(
            name="StudyLevels",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("gate", models.TextField()),
                ("fingerprint", models.CharField(max_length=64)),
                ("levels", models.JSONField()),
                (
                    "study",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotation.study"
                    ),
                ),
            ],
            options={
                "db_table": "ranking_studylevels",
            },
        ),
        migrations.DeleteModel(
            name="ExperimentResult",
        ),
        migrations.DeleteModel(
            name="InterventionReport",
        ),
        migrations.DeleteModel(
            name="Probing",
        ),
    ]

    operations = [migrations.SeparateDatabaseAndState(state_operations=state_operations)]
