"""The display names of a report's two runs, and validation of their views."""

from dataclasses import dataclass


def validate_run_view(run_name: str, view: str, position: str) -> None:
    """Raise ValueError if a run of `view` ("" if unknown) is given as the other view's run."""
    if view not in ("", position):
        raise ValueError(
            f"The run “{run_name}” has the view {view.upper()}, so it cannot be the {position.upper()} run. "
            "Swap the two runs, or choose another."
        )


@dataclass(frozen=True)
class RunNames:
    """The labels of the compared runs. Only if `is_page_effect` may their difference be due to the page."""

    first: str = "UTS"
    second: str = "UTSB"
    is_page_effect: bool = True
    is_trained_per_view: bool = False  # if so, the difference includes the variance between training seeds

    @property
    def is_page_only(self) -> bool:
        """Whether the runs differ by the page alone, so that a sentence may name it as the cause."""
        return self.is_page_effect and not self.is_trained_per_view

    @property
    def transition(self) -> str:
        return f"from “{self.first}” to “{self.second}”"

    @property
    def mismatch(self) -> str:
        return f"“{self.first}” and “{self.second}” are separate runs."

    @property
    def difference(self) -> str:
        return f"{self.second} minus {self.first}"
