"""Raw SQL for the statements that every HIT runs.

They run under a shared write lock, and the ORM takes longer to build such a query than to run it.
"""

from datetime import datetime
from typing import Any

from django.db import connection


def _adapt_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        name: connection.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
        for name, value in parameters.items()
    }


def fetch_rows(statement: str, **parameters: Any) -> list[tuple[Any, ...]]:
    """Execute `statement` with named parameters and return its rows."""
    with connection.cursor() as cursor:
        cursor.execute(statement, _adapt_parameters(parameters))
        return list(cursor.fetchall())


def execute_write(statement: str, **parameters: Any) -> bool:
    """Execute `statement` with named parameters and return whether it changed a row."""
    with connection.cursor() as cursor:
        cursor.execute(statement, _adapt_parameters(parameters))
        return bool(cursor.rowcount)


def update_judgment(pk: int, **columns: Any) -> None:
    """Set `columns` of the judgment `pk`."""
    assignments = ", ".join(f"{name} = %({name})s" for name in columns)
    execute_write(f"UPDATE annotation_judgment SET {assignments} WHERE id = %(pk)s", pk=pk, **columns)
