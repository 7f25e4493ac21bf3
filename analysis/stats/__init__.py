"""Statistics on DataFrames, without Django. Model code imports this module, so it must have no imports."""

PAIR = ["query_id", "doc_id"]
SEED = 2022


class Lacking(Exception):
    """The data are insufficient for a statistic. The message is a sentence that says what is needed."""
