"""Runs, their comparison and history, the gate, holes, and the sample."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal

from ninja import Field, Query, Schema, Status
from ninja.pagination import paginate
from pydantic import FiniteFloat

from analysis.stats.measure_specs import GAINS
from analysis.systems import store
from analysis.systems.config import DEFAULT_MEASURES, TEST_TITLES, VIEWS, ComparisonOptions
from analysis.systems.runs import list_systems
from analysis.systems.sampling.config import MAX_BUDGET, MAX_SEED, DrawOptions
from annotation.aggregation import METHODS
from annotation.models import Role
from annotation.sampling import waves
from annotation.studies import require_unarchived
from jobs import queue
from jobs.commands import replace_nan
from jobs.errors import InputError
from jobs.progress import ignore_progress
from qrelab.api import tasks
from qrelab.api.routes.jobs import Job
from qrelab.api.routing import (
    ApiRequest,
    Names,
    Pagination,
    QueryNames,
    RoleRouter,
    Text,
    list_choices,
)
lazy from analysis.systems import history
lazy from analysis.systems.sampling import draws

router = RoleRouter(tags=["Systems"])


class Run(Schema):
    run: str = Field(description="The name in comparisons. A configuration stands for its newest run.")
    stored_name: str | None = Field(description="A search's dated name. Null for the pairs' original order.")
    created_at: datetime | None


class ComparisonInput(Schema, extra="forbid"):
    labels: Names = Field([], description="Label sets, in order of priority.")
    measures: Names = Field([], description=f"Empty for {', '.join(DEFAULT_MEASURES)}.")
    runs: Names = Field([], description="Empty for all.")
    baseline: Text = Field("", description="Test each run against this one. Empty to test all pairs.")
    against: Text = Field("", description="Give the agreement with this label set.")
    predictions: Text = Field("", description="A label set or run that narrows a sample's estimates.")
    test: Text = Field("t", json_schema_extra=list_choices(TEST_TITLES))
    threshold: int = Field(1, ge=1, le=100, description="The lowest relevant grade.")
    gain: Text = Field("linear", description="Of nDCG and DCG.", json_schema_extra=list_choices(GAINS))
    view: Text = Field("utsb", json_schema_extra=list_choices(VIEWS))
    aggregate: Text = Field("", json_schema_extra=list_choices(["", *METHODS]))
    unjudged_not_relevant: bool = Field(False, description="Withhold no verdict, as for sparse qrels.")
    fail_if_worse: bool = Field(
        False, description="Gate: fail if a run is significantly worse than baseline."
    )
    fail_below: dict[Text, FiniteFloat] = Field({}, description='Gate: minimums, as in {"nDCG@10": 0.6}.')


class GateCheck(Schema):
    run: str
    measure: str
    condition: str = Field(description="worse or below; labels if no query of the runs has a label yet.")
    status: Literal["passed", "failed", "undecided"]
    reason: str


class Gate(Schema):
    status: Literal["passed", "failed", "undecided"]
    exit_status: int = Field(description="Of the command: 0, 3 or 4.")
    checks: list[GateCheck]


class Comparison(Schema):
    study: str
    labels: dict[str, Any]
    options: dict[str, Any]
    measures: list[str]
    query_count: int
    systems: list[dict[str, Any]] = Field(
        description="`run`, and each measure, also with `_low` and `_high`."
    )
    tests: list[dict[str, Any]] = Field(description="`measure`, `run`, `other`, `difference` and `verdict`.")
    decisive_holes: list[list[str]] = Field(description="A query id and a document id each.")
    queries: list[str]
    scores: dict[str, Any] = Field(description="By measure and run, a score for each of `queries`.")
    notes: list[str]
    summary: str = Field(description="Markdown for a pull request.")
    gate: Gate | None = Field(None, description="With `fail_if_worse` or `fail_below`.")
    sample: dict[str, Any] | None = Field(None, description="If the scores are estimates from a sample.")
    against: dict[str, Any] | None = Field(None, description="With `against`.")
    queued_holes: dict[str, int] | None = Field(None, description="`queued`, `closed` and `unpooled`.")


class HistoryQuery(Schema):
    runs: QueryNames = Field([], description="Configurations. Empty for all.")
    labels: QueryNames = Field([], description="Label sets, in order of priority.")
    measures: QueryNames = ["nDCG@10"]
    gain: Text = Field("linear", json_schema_extra=list_choices(GAINS))
    last: int | None = Field(None, ge=1, le=1000, description="Runs of each configuration. Empty for 52.")


class History(Schema):
    labels: str
    label_names: list[str]
    measures: list[str]
    query_count: int
    runs: list[dict[str, Any]]
    notes: list[str]


class Wave(Schema):
    number: int
    drawn: int
    prelabelled: int
    labelled: int
    skipped: int
    pending: int
    below_overlap: int
    complete: bool


class ForecastInput(Schema, extra="forbid"):
    budget: int = Field(ge=1, le=MAX_BUDGET, description="The most pairs to draw.")
    measure: Text = Field("", description="DCG, P or RBP. Empty for the last wave's, or DCG@10.")
    predictions: Text = Field("", description="A label set or a run. Empty for the last wave's.")
    runs: Names = Field([], description="Empty for all.")
    seed: int = Field(0, ge=0, le=MAX_SEED)

    def build_options(self) -> DrawOptions:
        return DrawOptions(self.budget, self.measure, self.predictions, tuple(self.runs), self.seed)


class WaveInput(ForecastInput):
    wave: int = Field(ge=1, description="The new wave's number, so that a repeated request draws nothing.")


class WaveDesign(Schema):
    study: str
    wave: int
    measure: str
    seed: int
    predictions: str
    runs: list[str]
    deviation_measured: bool
    query_count: int
    candidate_pairs: int
    known_pairs: int
    drawn_pairs: int
    holes: int
    judgments_per_pair: float
    max_score: float
    forecast: list[Any] = Field(description="The precision that several budgets should buy.")


@router.add_route("GET", "/studies/{study}/runs", Role.RESEARCHER, {200: list[Run]})
@paginate(Pagination)
def list_runs(request: ApiRequest, study: str) -> list[dict[str, Any]]:
    """List the runs that a comparison takes."""
    return [
        {"run": system.name, "stored_name": run and run.name, "created_at": run and run.created_at}
        for system in list_systems(request.auth.study)
        for run in [system.run]
    ]


@router.add_route("POST", "/studies/{study}/comparisons", Role.RESEARCHER, {200: Comparison, 202: Job})
def compare_runs(request: ApiRequest, study: str, options: ComparisonInput) -> Status[Any]:
    """Compare runs, and apply a gate. A large study gets a job, whose result is the comparison.

    A failed gate is no HTTP error: read `gate.status`. A sampled study gets estimates.
    """
    return _start_comparison(request, options, queue_holes=False)


@router.add_route("POST", "/studies/{study}/holes", Role.ADMIN, {200: Comparison, 202: Job})
def queue_holes(request: ApiRequest, study: str, options: ComparisonInput) -> Status[Any]:
    """Compare runs, and send assessors the holes that could change a verdict."""
    require_unarchived(request.auth.study)
    return _start_comparison(request, options, queue_holes=True)


def _start_comparison(request: ApiRequest, given: ComparisonInput, *, queue_holes: bool) -> Status[Any]:
    study, fields = request.auth.study, given.model_dump()
    arguments = {name: fields.pop(name) for name in ("fail_if_worse", "fail_below")}
    options = ComparisonOptions.from_json(fields)
    arguments |= {"study_id": study.pk, "options": options.to_json(), "queue_holes": queue_holes}
    if store.is_quick(study, options):
        return Status(200, tasks.run_comparison(ignore_progress, **arguments))
    title = "Compare systems, and queue holes" if queue_holes else "Compare systems"
    job = queue.start(
        tasks.COMPARISON_JOB, owner=study.owner_key, title=title, arguments=arguments, restricted=queue_holes
    )
    return Status(202, job)


@router.add_route("GET", "/studies/{study}/history", Role.RESEARCHER, {200: History}, HistoryQuery)
def get_history(request: ApiRequest, study: str, options: Query[HistoryQuery]) -> dict[str, Any]:
    """Score each search configuration's dated runs on today's labels."""
    selection = ComparisonOptions.from_json(options.model_dump(exclude={"last"}))
    return history.compute_history(request.auth.study, selection, options.last or history.DEFAULT_RUN_LIMIT)


@router.add_route("GET", "/studies/{study}/sample/waves", Role.RESEARCHER, {200: list[Wave]})
@paginate(Pagination)
def list_waves(request: ApiRequest, study: str) -> list[dict[str, Any]]:
    """List the sample's waves, with their progress."""
    return [
        asdict(wave) | {"complete": wave.is_complete}
        for wave in waves.compute_wave_progress(request.auth.study)
    ]


@router.add_route("POST", "/studies/{study}/sample/waves", Role.ADMIN, {201: WaveDesign})
def draw_wave(request: ApiRequest, study: str, options: WaveInput) -> Status[Any]:
    """Draw a wave of the sample. From then on, only sampled pairs are assigned."""
    if options.wave != (number := request.auth.study.sample_waves.count() + 1):
        raise InputError(f"The next wave is number {number}; got wave={options.wave}. Nothing was drawn.")
    return Status(201, replace_nan(draws.draw_wave(request.auth.study, options.build_options())))


@router.add_route("POST", "/studies/{study}/sample/forecast", Role.RESEARCHER, {200: WaveDesign})
def forecast_wave(request: ApiRequest, study: str, options: ForecastInput) -> Any:
    """Forecast the precision that the next wave would buy, and draw nothing."""
    return replace_nan(draws.preview_wave(request.auth.study, options.build_options()))
