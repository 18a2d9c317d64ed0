"""query.py ENGINE SETUP QUERY...: prints a JSON list of rows for each query, in DuckDB or ClickHouse."""

import json
import sys


def duckdb_rows(setup: str, queries: list[str]) -> list[list[object]]:
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute(f"SET TimeZone = 'UTC'; {setup}")
    results = (database.sql(query) for query in queries)
    # Through JSON, since Python's own times would need another package.
    texts = (result.query("result", "SELECT to_json(result) FROM result").fetchall() for result in results)
    return [[list(json.loads(row).values()) for (row,) in rows] for rows in texts]


def clickhouse_rows(setup: str, queries: list[str]) -> list[list[object]]:
    from chdb.session import Session

    with Session() as session:
        session.query("SET session_timezone = 'UTC', output_format_json_quote_64bit_integers = 0")
        session.query(setup)
        texts = [session.query(query, "JSONCompactEachRow").bytes() for query in queries]
    return [[json.loads(row) for row in text.splitlines()] for text in texts]


if __name__ == "__main__":
    engine, setup, *queries = sys.argv[1:]
    print(json.dumps({"DuckDB": duckdb_rows, "ClickHouse": clickhouse_rows}[engine](setup, queries)))
