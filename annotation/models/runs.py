"""The scores that rankers and imported systems gave a study's results."""

from dataclasses import dataclass

from django.db import models

from annotation.models.studies import Study


class View(models.TextChoices):
    UTS = "uts", "UTS"
    UTSB = "utsb", "UTSB"


class Run(models.Model):
    """Written in short transactions, and read only once it is published."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="runs")
    name = models.TextField()
    view = models.CharField(max_length=4, choices=View, blank=True)  # empty for an imported TREC run
    configuration = models.TextField(blank=True, default="")  # shared by the dated runs of one engine set-up
    model = models.TextField(blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)  # of weights and format; empty once replaced
    details = models.JSONField(default=dict)  # how it was made, such as the device and the precision
    claimed = models.PositiveBigIntegerField(default=0)  # the last pair that a worker has taken to score
    published = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)


class RankedList(models.Model):
    """An imported run's results for one query, best first. `annotation.rankings` packs and unpacks them.

    Keyed by the ids in files, since an imported run also ranks documents that were not pooled.
    """

    run = models.ForeignKey(Run, models.CASCADE, related_name="ranked_lists", db_index=False)
    query_key = models.TextField()
    size = models.PositiveIntegerField()
    doc_keys = models.BinaryField()  # UTF-8, separated by NUL
    scores = models.BinaryField()  # little-endian float64

    class Meta:
        constraints = [models.UniqueConstraint(name="one_list_per_query", fields=["run", "query_key"])]


class Score(models.Model):
    """A ranker's score of one pair."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="scores", db_index=False)
    query_key = models.TextField()
    doc_key = models.TextField()
    score = models.FloatField()  # a ranker's logit
    tokens = models.PositiveIntegerField(null=True)
    stop = models.PositiveIntegerField(null=True)  # the code points of the body that were read
    input_digest = models.CharField(max_length=32, blank=True)  # of the input and the ranker that read it

    class Meta:
        indexes = [models.Index(name="scores_by_input", fields=["input_digest"])]
        constraints = [
            models.UniqueConstraint(name="one_score_per_result", fields=["run", "query_key", "doc_key"])
        ]


@dataclass(frozen=True)
class RankerRuns:
    """A ranker's runs, which were published together under one name."""

    name: str
    uts: Run
    utsb: Run
    second_seed: Run | None  # the UTS ranker trained again, for the noise floor

    @property
    def per_view(self) -> bool:
        """Whether each view had a ranker of its own, rather than one model given two inputs."""
        return self.uts.model != self.utsb.model


def list_ranker_runs(study: Study) -> list[RankerRuns]:
    """Return the published runs of each ranker that has both views, newest first."""
    runs_by_name: dict[str, dict[str, Run]] = {}
    for run in study.runs.filter(published=True).exclude(view="").order_by("-created_at", "-pk"):
        role = "second_seed" if "replicate_of" in run.details else run.view
        runs_by_name.setdefault(run.name, {}).setdefault(role, run)
    return [
        RankerRuns(name, runs[View.UTS], runs[View.UTSB], runs.get("second_seed"))
        for name, runs in runs_by_name.items()
        if View.UTS in runs and View.UTSB in runs
    ]
