import hashlib
from typing import Any

from django.db import migrations


def link_runs(apps: Any, schema_editor: Any) -> None:
    """Find each experiment's runs by their fingerprints. A run that was replaced has none."""
    runs = apps.get_model("annotation", "Run").objects
    for experiment in apps.get_model("ranking", "Experiment").objects.iterator(chunk_size=1):
        seed = experiment.settings["seed"]
        keys = [
            f"{experiment.pk} {experiment.created_at} {suffix}"
            for suffix in (f"uts {seed}", f"utsb {seed}", f"uts {seed + 1}")
        ]
        fingerprints = [hashlib.sha256(key.encode()).hexdigest() for key in keys]
        own_runs = runs.filter(study=experiment.study_id, fingerprint__in=fingerprints)
        if experiment.finished:
            experiment.uts_run, experiment.utsb_run = (
                own_runs.filter(fingerprint=fingerprint, published=True).first()
                for fingerprint in fingerprints[:2]
            )
        # A resumed experiment finds its drafts by name.
        for draft in own_runs.filter(published=False):
            own_runs.filter(pk=draft.pk).update(name=f"{draft.name} (experiment {experiment.pk})")
        experiment.pair_count = len(experiment.gains)
        experiment.save(update_fields=["uts_run", "utsb_run", "pair_count"])


class Migration(migrations.Migration):
    dependencies = [("ranking", "0002_keep_each_result")]

    operations = [migrations.RunPython(link_runs, migrations.RunPython.noop)]
