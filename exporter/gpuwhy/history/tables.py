"""Lays out the history's tables, writes accounts into them, and brings those of format version 1 up to date.

`accounts` holds each account as JSON. `jobs` and `charges` repeat what is searched and ranked, so that a scan is quick.
"""

import sqlite3

from gpuwhy.history.documents import parse_account, stored_text
from gpuwhy.history.rankings import charges_of, node_of
from gpuwhy.model.account import Account
from gpuwhy.model.pace import pace_of

VERSION = 2
APPLICATION_ID = int.from_bytes(b"gwhy")
_OF_VERSION_1 = (
    """CREATE TABLE jobs (
        row TEXT NOT NULL UNIQUE, id TEXT NOT NULL, slurm_job TEXT NOT NULL, array TEXT NOT NULL,
        workload TEXT NOT NULL, user TEXT NOT NULL, last_seen REAL NOT NULL, may_run INTEGER NOT NULL,
        held REAL NOT NULL, unwatched REAL NOT NULL, lost REAL NOT NULL, number INTEGER PRIMARY KEY
    )""",
    "CREATE INDEX jobs_by_time ON jobs (last_seen)",
    "CREATE TABLE accounts (number INTEGER PRIMARY KEY, json TEXT NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
)
_NEW_COLUMNS = dict.fromkeys(("name", "job_group", "node", "model", "unit"), "TEXT NOT NULL DEFAULT ''")
_NEW_COLUMNS |= {"started": "REAL NOT NULL DEFAULT 0", "pace": "REAL"}
_CHARGES = """charges (
    number INTEGER NOT NULL, finding TEXT NOT NULL, cause TEXT NOT NULL, seconds REAL NOT NULL, waited REAL NOT NULL,
    PRIMARY KEY (number, finding, cause)
) WITHOUT ROWID"""


def create(database: sqlite3.Connection) -> None:
    with database:
        database.execute("BEGIN IMMEDIATE")
        for statement in _OF_VERSION_1:
            database.execute(statement)
        _upgrade(database, "main")


def migrate(database: sqlite3.Connection) -> None:
    """Brings a file of version 1 up to date. The accounts themselves stay as they are."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        database.execute("DROP TABLE losses")
        _upgrade(database, "main")


def migrate_in_memory(database: sqlite3.Connection) -> None:
    """Serves a reader, who must leave the file to the exporter that has it. Temporary tables hide the file's own."""
    database.execute("CREATE TEMP TABLE jobs AS SELECT * FROM main.jobs")
    database.execute("CREATE UNIQUE INDEX temp.jobs_by_number ON jobs (number)")
    _upgrade(database, "temp")


def _upgrade(database: sqlite3.Connection, schema: str) -> None:
    """Adds the columns and the table that version 1 lacks, and fills them from the stored accounts."""
    for name, kind in _NEW_COLUMNS.items():
        database.execute(f"ALTER TABLE {schema}.jobs ADD COLUMN {name} {kind}")
    database.execute(f"CREATE TABLE {schema}.{_CHARGES}")
    for number, text in database.execute("SELECT number, json FROM accounts"):
        if account := readable(text):
            _index(database, number, account)
    database.execute(f"PRAGMA {schema}.user_version = {VERSION}")


def readable(text: str) -> Account | None:
    try:
        return parse_account(text)
    except ValueError:
        return None


def write(database: sqlite3.Connection, row: str, account: Account) -> None:
    names = (row, account.id, account.slurm_job, account.array, account.workload, account.user)
    seconds = (account.held_seconds, account.unwatched_seconds, account.lost)
    # A process whose GPU went down may still be there when a restarted exporter looks again.
    may_run = account.ended is None or (not account.end_was_seen and account.id.startswith("pid-"))
    number = database.execute(
        "REPLACE INTO jobs"
        " (row, id, slurm_job, array, workload, user, last_seen, may_run, held, unwatched, lost, number)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, (SELECT number FROM jobs WHERE row = ?))",
        (*names, account.last_seen, may_run, *seconds, row),
    ).lastrowid
    database.execute("REPLACE INTO accounts VALUES (?, ?)", (number, stored_text(account)))
    database.execute("DELETE FROM charges WHERE number = ?", (number,))
    _index(database, number, account)


def _index(database: sqlite3.Connection, number: int | None, account: Account) -> None:
    """Copies what is searched and ranked from the account into `jobs` and `charges`."""
    final_pace = pace_of(account) if account.name and account.ended is not None else None
    unit, pace = final_pace or ("", None)
    values = (account.name, account.group, node_of(account), account.gpu_model, unit, account.started, pace)
    columns = ", ".join(f"{name} = ?" for name in _NEW_COLUMNS)
    database.execute(f"UPDATE jobs SET {columns} WHERE number = ?", (*values, number))
    database.executemany(
        "INSERT INTO charges VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO UPDATE SET seconds = seconds + excluded.seconds, waited = waited + excluded.waited",
        ((number, each.finding, each.cause, each.seconds, each.waited) for each in charges_of(account)),
    )


def remove(database: sqlite3.Connection, which: str, value: float) -> int:
    """Deletes the jobs that the SQL clause `which` selects with the parameter `value`, and returns how many."""
    numbers = database.execute(f"SELECT number FROM jobs {which}", (value,)).fetchall()
    for table in ("jobs", "charges", "accounts"):
        database.executemany(f"DELETE FROM {table} WHERE number = ?", numbers)
    return len(numbers)
