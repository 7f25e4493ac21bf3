"""A client for the HTTP API. It imports neither Django nor Qrelab's other packages.

client = Client("https://qrelab.example.org", token)
client.import_runs({"base": "base.run", "new": "new.run"})
print(client.compare(baseline="base").systems)
"""

import json
import logging
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import pandas as pd
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

Json = dict[str, Any]
Source = str | os.PathLike[str] | pd.DataFrame  # a local file, or a table
Form = Literal["ir_measures", "pyterrier"]

_PAGE_SIZE = 1000
_MAX_POLL_SECONDS = 2
_ID_COLUMNS = ("query_id", "doc_id")
_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".gz")  # by which the server chooses a reader
_FORM_COLUMNS = {
    "ir_measures": {"label": "relevance"},
    "pyterrier": {"query_id": "qid", "doc_id": "docno"},
}

logger = logging.getLogger(__name__)


class ApiError(Exception):
    """The server refused a request. `fields` has a message for each invalid parameter."""

    def __init__(self, message: str, status: int, code: str = "", fields: Json | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.fields = status, code, fields or {}


class JobError(Exception):
    """A job failed or was cancelled. `job` is its final state."""

    def __init__(self, job: Json) -> None:
        super().__init__(job["error"] or f"Job {job['id']} was {job['state']}.")
        self.job = job


@dataclass(frozen=True, repr=False)
class Comparison:
    """A comparison's tables. `result` has the keys that `qrelab compare --json` prints."""

    result: Json

    def __repr__(self) -> str:
        return self.summary

    @property
    def systems(self) -> pd.DataFrame:
        """A row for each run, best first, with each measure and its 95% interval."""
        return self._build_table(self.result["systems"])

    @property
    def tests(self) -> pd.DataFrame:
        """A row for each measure and pair of runs, with its `difference`, `p_holm` and `verdict`."""
        return self._build_table(self.result["tests"])

    @property
    def scores(self) -> pd.DataFrame:
        """The `value` of each `run`, `measure` and `query_id`. Estimates from a sample have none."""
        rows = [
            (run, measure, query_id, value)
            for measure, scores_by_run in self.result["scores"].items()
            for run, values in scores_by_run.items()
            for query_id, value in zip(self.result["queries"], values, strict=True)
        ]
        return self._build_table(rows, ["run", "measure", "query_id", "value"])

    @property
    def holes(self) -> pd.DataFrame:
        """The unjudged results that could change a verdict."""
        return self._build_table(self.result["decisive_holes"], ["query_id", "doc_id"])

    @property
    def gate(self) -> Json:
        """The gate's `status`, `exit_status` and `checks`."""
        if "gate" not in self.result:
            raise ValueError("This comparison has no gate. Pass fail_if_worse or fail_below to compare().")
        return dict(self.result["gate"])

    @property
    def summary(self) -> str:
        """Markdown for a pull request."""
        return str(self.result["summary"])

    def _build_table(self, rows: list[Any], columns: list[str] | None = None) -> pd.DataFrame:
        table = _build_frame(rows, columns)
        table.attrs = {"labels": self.result["labels"]["title"], "notes": self.result["notes"]}
        return table


class Client:
    """One study, through its token. Keyword `options` are the parameters of the route that a method calls.

    Args:
        url: The site's address. The default is QRELAB_URL.
        token: The default is QRELAB_TOKEN.
        timeout: Seconds to wait for the server to respond.
        job_timeout: Seconds to wait for a job, or None for no limit.
    """

    def __init__(
        self, url: str = "", token: str = "", *, timeout: float = 300, job_timeout: float | None = 3600
    ) -> None:
        url, token = url or os.environ.get("QRELAB_URL", ""), token or os.environ.get("QRELAB_TOKEN", "")
        if not (url and token.strip()):
            raise ValueError("Pass url and token, or set QRELAB_URL and QRELAB_TOKEN.")
        self._api_url = f"{url.rstrip('/').removesuffix('/api/v1')}/api/v1"
        self._timeout, self._job_timeout = timeout, job_timeout
        self._session = requests.Session()
        self._session.auth = _BearerAuth(token.strip())  # a plain header would lose to ~/.netrc
        # A request that may have reached the server is repeated only if it is a GET.
        retry = Retry(3, backoff_factor=1, status_forcelist=[502, 503, 504], raise_on_status=False)
        self._session.mount(self._api_url, HTTPAdapter(max_retries=retry))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    @cached_property
    def study(self) -> str:
        """The short name of the token's study."""
        return str(self._send("GET", "studies").json()["items"][0]["study"])

    def request(self, method: str, path: str = "", **arguments: Any) -> requests.Response:
        """Call any route under `studies/NAME/`, with the `arguments` of `requests.request`."""
        return self._send(method, f"studies/{self.study}/{path}".removesuffix("/"), **arguments)

    def get_study(self) -> Json:
        """Return the study's settings and size."""
        return dict(self.request("GET").json())

    def get_progress(self) -> Json:
        """Return what `qrelab status --json` prints."""
        return dict(self.request("GET", "progress").json())

    def list_runs(self) -> pd.DataFrame:
        """Return the runs that a comparison takes."""
        return self._fetch_pages("runs", ["run", "stored_name", "created_at"])

    def list_label_sets(self) -> pd.DataFrame:
        """Return the name, source, scale and size of each label set."""
        return self._fetch_pages("label-sets")

    def list_jobs(self) -> pd.DataFrame:
        """Return the study's jobs, newest first."""
        return self._fetch_pages("jobs")

    def import_pairs(self, source: Source, /, **options: Any) -> Json:
        """Import pairs to judge, and return the import's `counts` and `notes`."""
        return self.run_import("pairs", {"file": source}, **options)

    def import_labels(self, source: Source, /, **options: Any) -> Json:
        """Import qrels or judgments, and return the import's `counts` and `notes`."""
        return self.run_import("labels", {"file": source}, **options)

    def import_runs(
        self, runs: Mapping[str, Source] | Iterable[Source], qrels: Source | None = None, **options: Any
    ) -> Json:
        """Import runs, by name or as files that name them, and return the import's `counts` and `notes`."""
        return self.run_import("runs", {"runs": runs, "qrels": qrels}, **options)

    def search(self, name: str, *, engine: str, address: str, template: Json | str, **options: Any) -> Json:
        """Have the server search an index with the JSON body `template`, and store the run `name`."""
        text = template if isinstance(template, str) else json.dumps(template)
        if isinstance(queries := options.get("queries"), list):
            options["queries"] = "\n".join(queries)
        files = {"file": options.pop("file", None)}
        return self.run_import(
            "search", files, name=name, engine=engine, address=address, template=text, **options
        )

    def run_import(self, kind: str, files: Mapping[str, Any], /, **options: Any) -> Json:
        """Post to `imports/KIND`, and wait for the result.

        Each value of `files` is a source, a list of sources, or a mapping of names to sources.

        Raises:
            ValueError: A different run has an uploaded run's name, so a comparison would score that one.
        """
        with ExitStack() as stack:
            parts = [
                (field, _open_source(name, source, stack))
                for field, sources in files.items()
                for name, source in _name_sources(field, sources)
            ]
            job = self.request("POST", f"imports/{kind}", data=options, files=parts).json()
        result: Json = self.wait_for_job(job["id"])
        _log_notes(result["notes"])
        conflicts = [note for note in result["notes"] if note.startswith("Another run is named")]
        if conflicts and "runs" in files:  # a search's run is selected by its configuration's name instead
            raise ValueError(f"{' '.join(conflicts)} Give each version of a run a name of its own.")
        return result

    def wait_for_job(self, job_id: int) -> Any:
        """Return the job's result. Raise JobError if it fails, and TimeoutError after `job_timeout`."""
        start_time, delay = time.monotonic(), 0.05
        while (job := self.request("GET", f"jobs/{job_id}").json())["active"]:
            if self._job_timeout is not None and time.monotonic() - start_time > self._job_timeout:
                raise TimeoutError(
                    f"Job {job_id} is still {job['state']} after job_timeout={self._job_timeout} s. "
                    f"It was not cancelled: wait_for_job({job_id}) waits again."
                )
            time.sleep(delay := min(delay * 1.5, _MAX_POLL_SECONDS))
        if job["state"] != "finished":
            raise JobError(job)
        return job["result"]

    def compare(self, *, queue_holes: bool = False, **options: Any) -> Comparison:
        """Compare runs. With `queue_holes`, also send assessors the holes that could change a verdict."""
        response = self.request("POST", "holes" if queue_holes else "comparisons", json=_wrap_names(options))
        result = response.json()
        return Comparison(self.wait_for_job(result["id"]) if response.status_code == 202 else result)

    def get_history(self, **options: Any) -> pd.DataFrame:
        """Return each search configuration's dated runs, scored on today's labels."""
        history = self.request("GET", "history", params=options).json()
        table = _build_frame(history["runs"])
        table.attrs["labels"] = history["labels"]
        return _attach_notes(table, history["notes"])

    def draw_sample(self, budget: int, *, wave: int = 1, **options: Any) -> Json:
        """Draw wave number `wave` of the sample, with at most `budget` pairs."""
        body = _wrap_names(options) | {"budget": budget, "wave": wave}
        return dict(self.request("POST", "sample/waves", json=body).json())

    def run_report(self, **options: Any) -> Json:
        """Analyse the study, and return report.json."""
        self.wait_for_job(self.request("POST", "report", json=options).json()["id"])
        return dict(self.request("GET", "report/files/report.json").json())

    def get_topics(self, form: Form = "ir_measures") -> pd.DataFrame:
        """Return `query_id` and `query`; for PyTerrier, `qid` and `query`."""
        return _convert_columns(self._fetch_pages("queries", ["query_id", "query"]), form)

    def get_qrels(self, form: Form = "ir_measures", **options: Any) -> pd.DataFrame:
        """Return `query_id`, `doc_id` and `relevance`; for PyTerrier, `qid`, `docno` and `label`."""
        table = self.get_export("qrels", **options).rename(columns={"uts_label": "label"})
        return _convert_columns(table[["query_id", "doc_id", "label"]], form)

    def get_run(self, name: str, form: Form = "ir_measures") -> pd.DataFrame:
        """Return `query_id`, `doc_id`, `rank` from 1 and `score`; for PyTerrier, `qid`, `docno`, from 0."""
        table = self._fetch_rows(f"runs/{quote(name, safe='')}", {})
        return _convert_columns(table.assign(rank=table["rank"] - int(form == "pyterrier")), form)

    def get_export(self, kind: str, **options: Any) -> pd.DataFrame:
        """Return the table `labels`, `highlights`, `pairs`, `qrels` or `sample`."""
        return self._fetch_rows(f"exports/{kind}", options | {"format": "jsonl"})

    def download(self, path: str, output_path: str | os.PathLike[str], **options: Any) -> Path:
        """Stream a route such as `exports/qrels` to `output_path`. A failure leaves no partial file."""
        target = Path(output_path)
        partial = target.with_name(f"{target.name}.partial")
        try:
            with (
                self.request("GET", path, params=options, stream=True) as response,
                partial.open("wb") as file,
            ):
                _log_notes(_read_notes(response))
                file.writelines(response.iter_content(1 << 20))
            return partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _fetch_rows(self, path: str, options: Json) -> pd.DataFrame:
        with self.request("GET", path, params=options, stream=True) as response:
            rows = [json.loads(line) for line in response.iter_lines(1 << 20) if line]
        return _attach_notes(_build_frame(rows), _read_notes(response))

    def _fetch_pages(self, path: str, columns: list[str] | None = None) -> pd.DataFrame:
        rows: list[Json] = []
        while True:
            page = self.request("GET", path, params={"limit": _PAGE_SIZE, "offset": len(rows)}).json()
            rows += page["items"]
            if len(rows) >= page["count"] or not page["items"]:
                return _build_frame(rows, columns)

    def _send(self, method: str, path: str, **arguments: Any) -> requests.Response:
        url = f"{self._api_url}/{path}"
        response = self._session.request(
            method, url, timeout=self._timeout, allow_redirects=False, **arguments
        )
        if response.status_code < 300:
            return response
        try:
            error = response.json()["error"]
            details = error["message"], response.status_code, error["code"], error["fields"]
        except ValueError, KeyError, TypeError:
            message = (
                f"{url} answered {response.status_code} {response.reason}, and not as Qrelab's API does."
            )
            raise ApiError(f"{message} Check url and its scheme.", response.status_code) from None
        raise ApiError(*details)


class _BearerAuth(requests.auth.AuthBase):
    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _name_sources(field: str, sources: Any) -> list[tuple[str, Source]]:
    """Return each source with the name that the server gets for it, which is "" for a file's own."""
    if isinstance(sources, Mapping):
        return list(sources.items())
    if sources is None:
        return []
    items = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    if field == "runs" and any(isinstance(item, pd.DataFrame) for item in items):
        raise ValueError('A DataFrame needs a run name, as in runs={"bm25": table}.')
    return [(field if isinstance(item, pd.DataFrame) else "", item) for item in items]


def _open_source(name: str, source: Source, stack: ExitStack) -> tuple[str, Any]:
    """Return the file name and content of an upload."""
    if "/" in name or "\\" in name:
        raise ValueError(f"A name is sent as a file name, so it cannot contain a slash; got {name!r}.")
    if isinstance(source, pd.DataFrame):
        # DataFrame.to_json would round scores, and so change ties.
        rows = source.astype(object).where(source.notna(), None).to_dict("records")
        return f"{name}.jsonl", "".join(json.dumps(row, default=str) + "\n" for row in rows).encode()
    path = Path(source)
    extension = "".join(suffix for suffix in path.suffixes[-2:] if suffix.lower() in _EXTENSIONS)
    return name + extension if name else path.name, stack.enter_context(path.open("rb"))


def _wrap_names(options: Json) -> Json:
    """Accept one name, or any iterable such as a Series, where a list of names is expected."""
    return options | {
        key: [names] if isinstance(names, str) else list(names)
        for key in ("labels", "measures", "runs")
        if (names := options.get(key)) is not None
    }


def _build_frame(rows: list[Any], columns: list[str] | None = None) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=columns)
    return table.astype({name: "str" for name in _ID_COLUMNS if name in table})


def _convert_columns(table: pd.DataFrame, form: Form) -> pd.DataFrame:
    if form not in _FORM_COLUMNS:
        raise ValueError(f"form must be {' or '.join(_FORM_COLUMNS)}; got {form!r}.")
    return table.rename(columns=_FORM_COLUMNS[form])


def _read_notes(response: requests.Response) -> list[str]:
    return list(json.loads(response.headers.get("Qrelab-Notes", "[]")))


def _attach_notes(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    _log_notes(notes)
    table.attrs["notes"] = notes
    return table


def _log_notes(notes: list[str]) -> None:
    """Like the command's, they reach standard error by default: one may say that labels are a sample."""
    for note in notes:
        logger.warning(note)
