import sys
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.errors import format_count
from annotation.formats.files import TextFile
from annotation.formats.options import use_read_options
from annotation.llm import plans, tasks
from annotation.llm.config import JudgeConfig, RunOptions, Usage, read_endpoint
from annotation.llm.forms import MAX_PROMPT_LENGTH, JudgeForm, get_default_prompt
from annotation.llm.loading import find_llm_label_set
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError


class Command(commands.Command):
    help = "Have an LLM judge a study's pairs, at QRELAB_LLM_URL. Run it again to resume and retry failures."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("study", help="the study's short name")
        add("--name", help="the label set to create or resume (default: the model's name)")
        add("--model", help="the model's name at the endpoint")
        add("--yes", action="store_true", help="start without asking")
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--estimate", action="store_true", help="only print the estimate; send nothing")
        mode.add_argument("--trial", action="store_true", help="try the prompt on ten pairs; store no label")
        mode.add_argument("--print-prompt", action="store_true", help="only print the prompt, for editing")
        add("--prompt", type=Path, metavar="FILE", help="replaces the prompt made from the instructions")
        add("--encoding", default="", metavar="NAME", help="of the prompt file, if it is not UTF-8")
        add("--judged-only", action="store_true", help="only the pairs that people have judged")
        for name, metavar, text in [
            ("max-pairs", "N", "only the first N pairs"),
            ("input-price", "USD", "per million input tokens"),
            ("output-price", "USD", "per million output tokens"),
            ("max-cost", "USD", "cap on the cost of all the set's runs (default: its last cap)"),
            ("max-tokens", "N", "the same for tokens"),
            ("max-page-chars", "N", f"cut off a longer page (default: {JudgeConfig.max_page_chars})"),
            ("temperature", "T", f"of sampling (default: {JudgeConfig.temperature:g})"),
            ("max-output-tokens", "N", f"per answer (default: {RunOptions.max_output_tokens})"),
            ("concurrency", "N", f"concurrent requests (default: {RunOptions.concurrency})"),
            ("timeout", "SECONDS", f"per request (default: {RunOptions.timeout:g})"),
        ]:
            add(f"--{name}", metavar=metavar, help=text)

    def handle(self, *, study: str, trial: bool, **options: Any) -> None:
        target = find_study(study)
        label_set = find_llm_label_set(target, options["name"] or options["model"] or "")
        if options["print_prompt"]:
            prompt = label_set.details["prompt"] if label_set else get_default_prompt(target)
            self.print_result({"prompt": prompt}, prompt)
            return
        # An omitted cap keeps its stored value. The page shows that value, so an empty field removes it.
        for name in ("max_cost", "max_tokens"):
            if label_set and options[name] is None:
                options[name] = label_set.details["options"][name]
        form = JudgeForm(target, options | {"prompt": _read_prompt(options["prompt"], options["encoding"])})
        for name, errors in form.errors.items():
            raise InputError(f"--{name.replace('_', '-')}: {errors[0]}")
        settings = (read_endpoint(), form.config, form.options)
        if trial:
            self._confirm_plan(plans.plan_trial(target, *settings))
            if result := self.run_job(**tasks.prepare_trial(target, form.label_set_name, *settings)):
                self.print_result(result, _format_trial(result))
            return
        form.require_usable_name()
        plan = plans.plan_run(target, form.label_set_name, *settings)
        if options["estimate"]:
            self.print_result(plan.to_json(), "\n".join(plan.describe()))
            return
        self._confirm_plan(plan)
        if summary := self.run_job(**tasks.prepare_run(target, form.label_set_name, *settings)):
            self.print_result(summary, _format_summary(summary))
            if summary["failed"] and not summary["labelled"]:
                raise InputError(f"No pair got a label. {summary['errors'][0]['error']}")

    def _confirm_plan(self, plan: plans.RunPlan) -> None:
        self.stderr.write("\n".join(plan.describe()), str)
        if self.options["yes"] or not plan.pair_count:
            return
        if not sys.stdin.isatty():
            raise InputError("Nothing was sent. Give --yes to start.")
        self.stderr.write("Start? [y/N] ", str, ending="")
        self.stderr.flush()
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was sent.")


def _read_prompt(path: Path | None, encoding: str) -> str:
    if path is None:
        return ""
    prompt = ""
    with use_read_options(encoding):
        for block in TextFile(path).read_blocks():
            if len(prompt := prompt + block) > MAX_PROMPT_LENGTH:
                raise InputError(f"{path.name}: a prompt has at most {MAX_PROMPT_LENGTH:,} characters.")
    if not prompt.strip():
        raise InputError(f"{path.name}: the prompt is empty.")
    return prompt


def _format_usage(result: dict[str, Any]) -> str:
    usage = Usage(result["requests"], result["input_tokens"], result["output_tokens"])
    cost = "" if result["cost"] is None else f", {plans.format_cost(result['cost'])}"
    tokens = f"{usage.input_tokens:,} input and {usage.output_tokens:,} output tokens"
    return f"Used: {format_count(usage.requests, 'request')}, {tokens}{cost}."


def _format_summary(summary: dict[str, Any]) -> str:
    headings = {
        "labelled": "pairs labelled",
        "failed": "failed",
        "pending": "not tried",
        "truncated_pages": "pages cut off",
        "unmatched_quotes": "quotes that are not in the page",
    }
    lines = [f"Label set {summary['name']} (model-labelled, by {summary['model']})"]
    lines += [f"{summary[name]:>11,}  {heading}" for name, heading in headings.items()]
    lines.append(_format_usage(summary))
    if summary["rejected_parameters"]:
        lines.append(f"The server did not accept: {', '.join(summary['rejected_parameters'])}.")
    if summary["stopped_at_cap"]:
        lines.append("Stopped at the cap, which the next request could exceed. Raise it to resume.")
    if summary["failed"]:
        lines.append("Run the same command again to retry the failures. The most frequent:")
        lines += [f"{row['pairs']:>11,}  {row['error']}" for row in summary["errors"]]
    return "\n".join(lines)


def _format_trial(result: dict[str, Any]) -> str:
    lines = []
    for row in result["judgments"]:
        labels = {"UTS": row["uts_label"], "UTSB": row["utsb_label"], "people": row["human_label"]}
        parts = [f"{name} {label}" for name, label in labels.items() if label is not None]
        lines.append(
            f"{row['query_id']} {row['doc_id']}: {', '.join(filter(None, [*parts, row['benefit']]))}"
        )
        details = [row["error"], row["explanation"], *(f"“{quote}”" for quote in row["quotes"])]
        lines += [f"    {' '.join(detail.split())}" for detail in details if detail]
    cap_note = ["Stopped at the cap, which the next request could exceed."] * result["stopped_at_cap"]
    return "\n".join([*lines, _format_usage(result), *cap_note, "No label was stored."])
