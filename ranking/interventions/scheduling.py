"""The path and description of an intervention job. Does not import torch."""

from typing import Any

from ranking.config import RANKING_TASKS, get_model_name
from ranking.history import RunSetup, format_settings
from ranking.labellers import FACTORS

INTERVENTION_JOB = "ranking.interventions.tasks.run_interventions"


def describe_intervention(arguments: dict[str, Any]) -> RunSetup:
    """Return the model, data and settings in the `arguments` of an intervention job."""
    task, settings = arguments["task"], arguments["settings"]
    paths = arguments["data"].items()
    files = [f"{split}: {get_model_name(path or '') or 'a tenth of train'}" for split, path in paths]
    factors = [
        f"{FACTORS[factor]} ({', '.join(get_model_name(path) for path in source.values() if path)})"
        for factor, source in arguments["factors"].items()
    ]
    loss = {"loss": settings["loss"] or RANKING_TASKS[task].loss}
    return [
        ("Base model", get_model_name(arguments["model"])),
        (f"Data for {task} retrieval", "; ".join(files)),
        ("Factors and their labellers", "; ".join(factors)),
        ("Methods", ", ".join(arguments["methods"])),
        ("Settings", format_settings(arguments["plan"] | settings | loss)),
    ]
