"""Take over three result models from analysis, and hand it StudyLevels. No table changes."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("analysis", "0005_move_models"),
        ("ranking", "0003_link_experiment_runs"),
    ]

    state_operations = [
        migrations.CreateModel(
            name="ExperimentResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("settings", models.JSONField()),
                ("answer", models.TextField()),
                ("blocks", models.JSONField()),
                ("archive", models.FileField(upload_to="experiments")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "experiment",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="result",
                        to="ranking.experiment",
                    ),
                ),
            ],
            options={
                "db_table": "analysis_experimentresult",
            },
        ),
        migrations.CreateModel(
            name="InterventionReport",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("folder", models.TextField()),
                ("title", models.TextField()),
                ("setup", models.JSONField(default=list)),
                ("is_outdated", models.BooleanField(default=False)),
                ("answer", models.TextField()),
                ("blocks", models.JSONField()),
                ("archive", models.FileField(upload_to="interventions")),
                ("made_at", models.DateTimeField(auto_now=True)),
                (
                    "study",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="interventions",
                        to="annotation.study",
                    ),
                ),
            ],
            options={
                "db_table": "analysis_interventionreport",
            },
        ),
        migrations.CreateModel(
            name="Probing",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("title", models.TextField()),
                ("probed", models.JSONField()),
                ("setup", models.JSONField(default=list)),
                ("is_outdated", models.BooleanField(default=False)),
                ("answer", models.TextField()),
                ("blocks", models.JSONField()),
                ("archive", models.FileField(upload_to="probes")),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "study",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="probings",
                        to="annotation.study",
                    ),
                ),
            ],
            options={
                "db_table": "analysis_probing",
            },
        ),
        migrations.DeleteModel(
            name="StudyLevels",
        ),
    ]

    operations = [migrations.SeparateDatabaseAndState(state_operations=state_operations)]
