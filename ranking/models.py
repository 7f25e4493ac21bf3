"""Trained rankers, experiments, and the stored results of experiments, probes and interventions."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from annotation.models import Run, Study, View
from ranking.config import get_model_name

_HEARTBEAT_TIMEOUT = timedelta(minutes=5)  # after which a training counts as killed


class Experiment(models.Model):
    """A ranker for each view and each fold of a study's queries."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="experiments")
    model = models.TextField()  # an absolute path, or else a name on the hub
    label = models.CharField(max_length=4, choices=View)
    folds = models.PositiveSmallIntegerField()
    second_seed = models.BooleanField()
    settings = models.JSONField()  # the fields of training.settings.Settings
    finished = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    # Judging continues meanwhile, but every ranker must learn from the same labels.
    gains = models.JSONField(default=dict)  # by the pair's primary key
    pair_count = models.PositiveIntegerField(default=0)  # len(gains), so that pages can defer `gains`
    error = models.TextField(blank=True, default="")  # why the latest attempt failed
    # Null until it has finished, and once the run is removed, or version 0.2.0 has replaced it.
    uts_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    utsb_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return f"Experiment {self.pk}"

    @property
    def has_runs(self) -> bool:
        return self.uts_run_id is not None and self.utsb_run_id is not None

    @property
    def run_name(self) -> str:
        """Unique to this experiment, since publishing a run replaces any other of the same name."""
        return f"{get_model_name(self.model)}, trained on {self.label.upper()} labels (experiment {self.pk})"


class Training(models.Model):
    study = models.ForeignKey(Study, models.CASCADE, null=True, related_name="trainings")  # or from files
    experiment = models.ForeignKey(Experiment, models.CASCADE, null=True, related_name="trainings")
    name = models.TextField()
    key = models.CharField(max_length=64)  # FineTuning.key
    base = models.TextField(blank=True)  # the model that `train` was given
    folder = models.TextField(blank=True)  # the output directory of `train`
    archive = models.TextField(blank=True)  # an experiment's ranker, zipped, in Django's storage
    state = models.TextField(blank=True)  # and its state while it is unfinished
    alive_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    record = models.JSONField(default=dict)  # see `read_training_record`; without the queries
    results = models.JSONField(default=dict)  # by the name of the data that it was measured on

    @property
    def running(self) -> bool:
        return self.alive_at is not None and timezone.now() < self.alive_at + _HEARTBEAT_TIMEOUT


class BloomModel(models.Model):
    """A retriever with a gate. Only a command adds one, so a page never names a directory."""

    model = models.TextField(unique=True)  # an absolute path, or else a name on the hub

    def __str__(self) -> str:
        return get_model_name(self.model)


class Probing(models.Model):
    """The stored result of one probe suite."""

    study = models.ForeignKey(Study, models.CASCADE, null=True, related_name="probings")  # or from files
    title = models.TextField()
    probed = models.JSONField()  # the models' names, from the base on
    setup = models.JSONField(default=list)  # its models, data and settings, as a ranking.history.RunSetup
    is_outdated = models.BooleanField(default=False)  # made by version 0.2.0 or earlier
    answer = models.TextField()
    blocks = models.JSONField()
    archive = models.FileField(upload_to="probes")  # all its files, zipped
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "analysis_probing"


class InterventionReport(models.Model):
    """The stored result of one `intervene` run."""

    study = models.ForeignKey(Study, models.CASCADE, null=True, related_name="interventions")  # or none
    folder = models.TextField()  # the output directory, which has the rankers
    title = models.TextField()
    setup = models.JSONField(default=list)  # its models, data and settings, as a ranking.history.RunSetup
    is_outdated = models.BooleanField(default=False)  # made by version 0.2.0 or earlier
    answer = models.TextField()
    blocks = models.JSONField()
    archive = models.FileField(upload_to="interventions")  # its tables and figures, zipped
    made_at = models.DateTimeField(auto_now=True)

    class Meta:
        db_table = "analysis_interventionreport"


class ExperimentResult(models.Model):
    """The comparison of one experiment's two runs. Unlike a report, it is never replaced."""

    experiment = models.OneToOneField(Experiment, models.CASCADE, related_name="result")
    settings = models.JSONField()  # the fields of analysis.stats.rankers.ReportConfig
    answer = models.TextField()
    blocks = models.JSONField()
    archive = models.FileField(upload_to="experiments")  # its tables and figures, zipped
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        db_table = "analysis_experimentresult"
