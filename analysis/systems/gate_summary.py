"""A comparison as short Markdown for a pull request, and a gate's outcome as plain text."""

import re
from typing import Any

from analysis.reporting.tables import format_value
from analysis.systems.config import TEST_TITLES
from analysis.systems.gate_config import PASSED, UNDECIDED

MAX_ROWS = 20
_VERDICTS = {
    "better": "significantly better",
    "worse": "significantly worse",
    "not_significant": "not significant",
    "undecided": "undecided",
    "untested": "too few queries",
}
_NEXT_STEP = "Judge more pairs, then run the gate again."


def format_gate_text(gate: dict[str, Any]) -> str:
    """Return the lines that `compare` prints for the `gate` of its result."""
    lines = [
        f"Gate: {gate['status']}.",
        *(f"  {check['status']}: {check['reason']}" for check in gate["checks"]),
    ]
    return "\n".join(lines + [_NEXT_STEP] * (gate["status"] == UNDECIDED))


def format_markdown(result: dict[str, Any]) -> str:
    """Return the summary of a result of `compare_systems` or of `run_gate`."""
    gate, options = result.get("gate"), result["options"]
    blocks = [f"### Search relevance{': gate ' + gate['status'] if gate else ''}"]
    if gate:
        checks = sorted(gate["checks"], key=lambda check: check["status"] != gate["status"])
        lines = [f"- **{check['status'].capitalize()}:** {_escape_text(check['reason'])}" for check in checks]
        blocks += ["\n".join(_truncate_lines(lines, "- {:,} more checks"))] + [_NEXT_STEP] * (
            gate["status"] == UNDECIDED
        )
    if not result["systems"]:
        return "\n\n".join(blocks) + "\n"
    method = f"Labels: {result['labels']['title']}. Queries: {result['query_count']:,}."
    if options["baseline"] and result["tests"]:
        test_title = "tested on the estimates" if "sample" in result else TEST_TITLES[options["test"]]
        method += f" Differences from {options['baseline']}: {test_title}, with Holm's correction."
    if "sample" in result:
        method += " Scores are estimates from a probability sample."
    else:
        method += " Holes are results in the top 10 that have no label; they score as not relevant."
    blocks += [_format_table(result), _escape_text(" ".join([method, *result["notes"]]))]
    return "\n\n".join(blocks) + "\n"


def _format_table(result: dict[str, Any]) -> str:
    baseline, measures = result["options"]["baseline"], result["measures"]
    tests = {(test["run"], test["measure"]): test for test in result["tests"] if baseline}

    # The gate also weighs the queries that have no label, and ignores whether a gain is significant.
    checks = [check for check in result.get("gate", {}).get("checks", []) if check["condition"] == "worse"]
    statuses = {(check["run"], check["measure"]): check["status"] for check in checks}

    def describe_verdict(test: dict[str, Any]) -> str:
        status = statuses.get((test["run"], test["measure"]))
        if status == UNDECIDED and test["verdict"] != "untested":
            return _VERDICTS["undecided"]
        if status == PASSED and test["verdict"] == "undecided":
            return "not significantly worse"
        return _VERDICTS[test["verdict"]]

    def format_cell(row: dict[str, Any], measure: str) -> str:
        score = format_value(row[measure], ".4f")
        if test := tests.get((row["run"], measure)):
            return f"{score} ({format_value(test['difference'], '+.4f')}, {describe_verdict(test)})"
        return score

    rows = [
        [
            row["run"] + " (baseline)" * (row["run"] == baseline),
            *(format_cell(row, name) for name in measures),
            f"{row['holes']:,}",
        ]
        for row in result["systems"]
    ]
    header, *lines = (
        "| " + " | ".join(map(_escape_text, cells)) + " |" for cells in [["Run", *measures, "Holes"], *rows]
    )
    return "\n".join(
        [header, "|---" * (len(measures) + 2) + "|", *_truncate_lines(lines, "| {:,} more runs |")]
    )


def _truncate_lines(lines: list[str], pattern: str) -> list[str]:
    return lines[:MAX_ROWS] + [pattern.format(len(lines) - MAX_ROWS)] * (len(lines) > MAX_ROWS)


def _escape_text(text: str) -> str:
    """Escape Markdown and HTML. A word joiner keeps GitHub from linking a mention, an issue or a URL."""
    text = re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"(?<![^\W_])@(?=\w)|#(?=\d)|:(?=//)|\bwww(?=\.)", "\\g<0>\u2060", text)
