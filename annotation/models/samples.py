"""Probability samples of a study's pairs, which are drawn in cumulative waves."""

from django.db import models

from annotation.models.content import Pair
from annotation.models.studies import Study


class SampleWave(models.Model):
    """One draw. The pairs of this wave and of all earlier ones together are a probability sample."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="sample_waves", db_index=False)
    number = models.PositiveIntegerField()  # from 1
    budget = models.PositiveIntegerField()
    measure = models.TextField()
    seed = models.PositiveBigIntegerField()
    details = models.JSONField(default=dict)  # the names of the runs and predictions that the design used
    created_at = models.DateTimeField(auto_now_add=True)
    # [pair id, inclusion probability after this wave] for each pair that could be drawn, drawn or not.
    probabilities = models.JSONField(default=list)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(name="one_wave_per_number", fields=["study", "number"])]


class SampledPair(models.Model):
    """A pair of the sample, with the wave that added it."""

    pair = models.OneToOneField(Pair, models.CASCADE, primary_key=True, related_name="sample_entry")
    wave = models.ForeignKey(SampleWave, models.CASCADE, related_name="entries")
    prelabelled = models.BooleanField(default=False)  # labelled before the first draw, so outside the budget
