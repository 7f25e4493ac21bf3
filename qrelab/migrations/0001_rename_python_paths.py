"""Rewrite the dotted paths that job rows and sessions store, from those of version 0.2.0."""

import logging
from typing import Any

from django.core import signing
from django.db import migrations

# Job functions, and the importers and upload forms in an import job's arguments.
NEW_PATHS = {
    "analysis.experts.personalisation.personalise": "ranking.experts.tasks.personalisation.run_personalisation",
    "analysis.experts.retrieval.retrieve": "ranking.experts.tasks.retrieval.run_retrieval",
    "analysis.intervention.job.intervene": "ranking.interventions.tasks.run_interventions",
    "analysis.job.make_report": "analysis.tasks.generate_report",
    "analysis.probing.job.probe": "ranking.probing.tasks.run_probes",
    "analysis.quality.audit.compute": "analysis.quality.tasks.compute_audit",
    "analysis.rankers.evaluation.evaluate": "ranking.evaluation.tasks.evaluate_rankers",
    "analysis.rankers.experiment.run_experiment": "ranking.study.cross_validation.run_experiment",
    "annotation.checks.forms.ImportForm": "annotation.gold.forms.GoldImportForm",
    "annotation.checks.importing.import_checks": "annotation.gold.importing.import_gold_questions",
    "annotation.engines.forms.RepliesForm": "annotation.search.forms.SavedResponsesForm",
    "annotation.engines.forms.SearchForm": "annotation.search.forms.SearchForm",
    "annotation.engines.saved.import_replies": "annotation.search.importing.import_responses",
    "annotation.engines.searching.resume": "annotation.search.tasks.resume_search",
    "annotation.engines.searching.search": "annotation.search.tasks.run_search",
    "annotation.ingest.collection.import_collection": "annotation.importers.collections.import_collection",
    "annotation.ingest.forms.CollectionForm": "annotation.importers.forms.CollectionUploadForm",
    "annotation.ingest.forms.LabelsForm": "annotation.importers.forms.LabelsUploadForm",
    "annotation.ingest.forms.PairsForm": "annotation.importers.forms.PairsUploadForm",
    "annotation.ingest.forms.RunsForm": "annotation.importers.forms.RunsUploadForm",
    "annotation.ingest.labels.import_labels_file": "annotation.importers.labels.import_labels_file",
    "annotation.ingest.pairs.import_pairs_file": "annotation.importers.pairs.import_pairs_file",
    "annotation.ingest.queued.run": "annotation.importers.tasks.run_import_job",
    "annotation.ingest.runs.import_runs": "annotation.importers.runs.import_runs",
    "annotation.pages.adding.add_pages": "annotation.pages.importing.add_pages",
    "annotation.pages.fetching.run": "annotation.pages.tasks.fetch_pages",
    "annotation.pages.views.PagesForm": "annotation.pages.views.SavedPagesForm",
    "ranking.expert_trainings.train_experts": "ranking.experts.tasks.training.train_experts",
    "ranking.expert_trainings.train_gate": "ranking.experts.tasks.training.train_gate",
    "ranking.runs.assist": "ranking.study.tasks.score_shared_chunks",
    "ranking.runs.rank": "ranking.study.tasks.rank_study",
    "ranking.study_levels.search": "ranking.experts.tasks.study.search_study",
    "ranking.study_levels.tell_levels": "ranking.experts.tasks.study.predict_study_levels",
    "ranking.trainings.train": "ranking.training.tasks.train_ranker",
}
_SESSION_SALT = "django.contrib.sessions.SessionStore"


def rename_job_paths(apps: Any, schema_editor: Any) -> None:
    for job in apps.get_model("jobs", "Job").objects.only("path", "arguments"):
        job.path = NEW_PATHS.get(job.path, job.path)
        for key in ("importer", "form_class"):
            if job.path == NEW_PATHS["annotation.ingest.queued.run"] and key in job.arguments:
                job.arguments[key] = NEW_PATHS.get(job.arguments[key], job.arguments[key])
        job.save()


def rename_session_backend(apps: Any, schema_editor: Any) -> None:
    """Django signs out a session whose backend is not configured, and a guest has no password."""
    for session in apps.get_model("sessions", "Session").objects.all():
        try:
            data = signing.loads(session.session_data, salt=_SESSION_SALT)
        except signing.BadSignature:
            logging.getLogger(__name__).warning("Skipped a session that another secret key signed.")
            continue
        if data.get("_auth_user_backend") == "qrelab.visitors.Backend":
            data["_auth_user_backend"] = "qrelab.auth.Backend"
            session.session_data = signing.dumps(data, salt=_SESSION_SALT, compress=True)
            session.save()


class Migration(migrations.Migration):
    dependencies = [("jobs", "0001_initial"), ("sessions", "0001_initial")]
    operations = [migrations.RunPython(rename_job_paths), migrations.RunPython(rename_session_backend)]
