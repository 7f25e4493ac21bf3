"""The form that selects a suite or one task's files, and the study's rankers to probe."""

from dataclasses import replace
from typing import Any

from django import forms

from annotation.formats.options import check_encoding
from annotation.importers import uploads
from annotation.importers.forms import UploadField
from annotation.models import Study
from jobs.errors import InputError
from ranking.models import Training
from ranking.probing import scheduling
from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.config import LIMIT_NAMES, ProbeSuite, TaskFiles
from ranking.probing.suite_files import read_suite

_TASK_PREFIX = "task/"  # cannot begin a suite's file name


class ProbeForm(forms.Form):
    suite = forms.ChoiceField(
        label="Task or suite", help_text="A suite brings its own data. A task needs the two files below."
    )
    train = UploadField(
        label="Training data",
        required=False,
        help_text="As downloaded, such as en_ewt-ud-train.conllu. A tenth of it chooses the layer.",
    )
    test = UploadField(label="Test data", required=False)
    encoding = forms.CharField(
        required=False, max_length=40, help_text="Of the data, such as cp1250. Leave it empty to detect it."
    )
    cap = forms.IntegerField(
        label="Maximum texts per file",
        initial=2000,
        min_value=1,
        required=False,
        help_text="Empty means all. A suite has its own caps.",
    )
    rankers = forms.TypedMultipleChoiceField(
        coerce=int,
        widget=forms.CheckboxSelectMultiple,
        help_text="Each is compared with the model that it came from, and two also with each other.",
        error_messages={"required": "Choose at least one ranker."},
    )
    sides = forms.BooleanField(
        label="Probe the query's side and the result's side apart",
        required=False,
        help_text="This takes about twice as long.",
    )

    def __init__(self, study: Study, data: Any = None, files: Any = None) -> None:
        initial_rankers = [training.pk for training in scheduling.find_latest_ranker_pair(study)]
        super().__init__(data, files, initial={"rankers": initial_rankers})
        self._study, self.suites = study, scheduling.list_site_suites()
        self.trained = {training.pk: training for training in scheduling.list_trained_rankers(study)}
        fields: Any = self.fields
        tasks = {_TASK_PREFIX + key: f"{task.name} ({task.title})" for key, task in PROBING_TASKS.items()}
        groups = {"This site's suites": {name: name for name in self.suites}, "One task": tasks}
        fields["suite"].choices = {title: group for title, group in groups.items() if group}
        fields["rankers"].choices = {pk: _format_ranker_label(row) for pk, row in self.trained.items()}

    def clean_rankers(self) -> list[Training]:
        selected = [training for pk, training in self.trained.items() if pk in self.cleaned_data["rankers"]]
        if len(selected) > scheduling.MAX_RANKERS:
            raise forms.ValidationError(f"Choose at most {scheduling.MAX_RANKERS} rankers.")
        return selected

    def build_job(self) -> dict[str, Any]:
        """Store the uploads and return the arguments of `jobs.queue.start`."""
        name = self.cleaned_data["suite"]
        files = {split: self.cleaned_data[split] for split in ("train", "test")}
        if name in self.suites:
            if any(files.values()):
                raise InputError(f"The suite {name} has its own data. Choose a task for your files.")
            suite, files = read_suite(self.suites[name]), {}
        else:
            key = name.removeprefix(_TASK_PREFIX)
            title, limits = PROBING_TASKS[key].name, dict.fromkeys(LIMIT_NAMES, self.cleaned_data["cap"])
            if not all(files.values()):
                raise InputError(f"{title} needs a file of training data and one of test data.")
            suite = ProbeSuite(title, [TaskFiles(key, files["test"].name, files["train"].name, **limits)])
        suite = replace(suite, settings=replace(suite.settings, sides=self.cleaned_data["sides"]))
        job = scheduling.build_probe_job(suite, self._study, self.cleaned_data["rankers"])
        job["arguments"]["encoding"] = check_encoding(self.cleaned_data["encoding"])
        job["arguments"]["uploaded"] = {split: uploads.store_upload(file) for split, file in files.items()}
        return job


def _format_ranker_label(training: Training) -> str:
    when = training.experiment.created_at if training.experiment else training.finished_at
    return f"{training.name} ({when:%d %b %Y, %H:%M} UTC)"
