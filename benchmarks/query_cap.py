"""The cost of assigning a HIT with a cap per assessor and query, relative to no cap.

python -m benchmarks.query_cap [--postgresql] [--pairs N]
"""

import argparse
from statistics import median

from django.db import connection

from benchmarks.database import use_temporary_database
from tests.support.query_caps import complete_hit, create_assessor

HIT_COUNT = 20


def print_ratios(pair_count: int) -> None:
    """Print the median of 5 means over `HIT_COUNT` HITs. The capped and uncapped studies alternate."""
    print(f"{connection.vendor}, {pair_count} pairs")
    for query_size, query_cap, finished_count in [
        (pair_count, 1000, 500),
        (100, 1, 100),
        (100, 10, 1000),
        (10, 1, 1000),
        (10, 3, 1000),
    ]:
        members = [create_assessor(pair_count, query_size, cap, finished_count) for cap in (None, query_cap)]
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                cursor.execute("ANALYZE")  # as autovacuum does after an import
        samples = [
            [sum(complete_hit(member) for _ in range(HIT_COUNT)) / HIT_COUNT for member in members]
            for _ in range(5)
        ]
        uncapped, capped = map(median, zip(*samples, strict=True))
        print(
            f"{query_size} results a query, {finished_count} HITs done: no cap {1000 * uncapped:.2f} ms, "
            f"cap of {query_cap} {1000 * capped:.2f} ms, ratio {capped / uncapped:.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgresql", action="store_true", help="start a temporary PostgreSQL server")
    parser.add_argument("--pairs", type=int, default=20_000, help="a multiple of 100, and at least 20000")
    arguments = parser.parse_args()
    with use_temporary_database(postgresql=arguments.postgresql):
        print_ratios(arguments.pairs)


if __name__ == "__main__":
    main()
