from typing import Any

from django.db import migrations


def describe_results(apps: Any, schema_editor: Any) -> None:
    """Mark stored probes and interventions as outdated, and fill `setup` from their stored pages."""
    for model, title in [("Probing", "Data and settings"), ("InterventionReport", "What was run")]:
        rows = apps.get_model("analysis", model).objects
        for row in rows.iterator(chunk_size=1):
            setup = [("Settings", block["text"]) for block in row.blocks if block["title"] == title]
            if model == "Probing":
                setup = [
                    ("Models", " · ".join(row.probed)),
                    ("Data", "named in probes.json, among its files"),
                    *setup,
                ]
            rows.filter(pk=row.pk).update(setup=setup, is_outdated=True)


class Migration(migrations.Migration):
    dependencies = [("analysis", "0002_keep_each_result")]

    operations = [migrations.RunPython(describe_results, migrations.RunPython.noop)]
