"""The store's tables, as a sequence of migrations."""

lazy from sqlite_utils import Database

EMPTY_IDENTITY = "files:4f53cda18c2baa0c0354bb5f9a3ecbe5"
"""The digest of an empty file list, which old stores and bundles record as the identity of any symlink to a blob."""


def create_tables(database: Database) -> None:
    database.executescript("""
        CREATE TABLE contents (digest TEXT PRIMARY KEY, json TEXT NOT NULL);
        CREATE TABLE pieces (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, json TEXT NOT NULL);
        CREATE TABLE results (
            key TEXT PRIMARY KEY,
            model TEXT NOT NULL,
            created TEXT NOT NULL DEFAULT CURRENT_DATE,
            reply TEXT NOT NULL
        ) WITHOUT ROWID;
        CREATE TABLE runners (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL,
            host TEXT NOT NULL,
            device TEXT NOT NULL,
            pid INTEGER,
            heartbeat REAL NOT NULL,
            model TEXT NOT NULL DEFAULT '',
            dismissed INTEGER NOT NULL DEFAULT 0
        );
        CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            created TEXT NOT NULL,
            name TEXT NOT NULL DEFAULT '',
            note TEXT NOT NULL DEFAULT '',
            session_path TEXT NOT NULL,
            model TEXT NOT NULL,
            arms INTEGER NOT NULL,
            queries INTEGER NOT NULL,
            experiment TEXT NOT NULL REFERENCES contents,
            options TEXT NOT NULL,
            runner INTEGER NOT NULL,
            status TEXT NOT NULL,
            stop_requested INTEGER NOT NULL DEFAULT 0,
            log TEXT NOT NULL DEFAULT '{}'
        );
        CREATE INDEX runs_running ON runs (runner) WHERE status = 'running';
        CREATE INDEX runs_by_session ON runs (session_path);
        CREATE TABLE arms (
            run INTEGER NOT NULL REFERENCES runs,
            arm INTEGER NOT NULL,
            name TEXT NOT NULL,
            PRIMARY KEY (run, arm)
        );
        CREATE TABLE predictions (
            id INTEGER PRIMARY KEY,
            run INTEGER NOT NULL REFERENCES runs,
            arm INTEGER NOT NULL,
            query INTEGER NOT NULL,
            state TEXT NOT NULL,
            prediction TEXT,
            gold TEXT,
            score REAL,
            fingerprint INTEGER NOT NULL,
            measures TEXT NOT NULL,
            calls TEXT NOT NULL,
            UNIQUE (run, arm, query)
        );
        CREATE INDEX predictions_by_run ON predictions (run);
        CREATE VIEW answers AS
            SELECT run, arms.name AS arm, query, state, prediction, gold, score
            FROM predictions JOIN arms USING (run, arm);
        CREATE TABLE previews (
            client TEXT PRIMARY KEY,
            serial INTEGER NOT NULL,
            runner INTEGER NOT NULL,
            query INTEGER NOT NULL,
            version INTEGER NOT NULL DEFAULT 0,
            finished INTEGER NOT NULL DEFAULT 0,
            experiment TEXT NOT NULL,
            preview TEXT NOT NULL DEFAULT '{}'
        );
    """)


def create_search_and_throughput_tables(database: Database) -> None:
    database.executescript("""
        CREATE TABLE searched (query TEXT NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (query, run)) WITHOUT ROWID;
        CREATE TABLE paces (model TEXT PRIMARY KEY, tokens_per_second REAL NOT NULL);
    """)


def drop_results_of_empty_identity(database: Database) -> None:
    """A cache key is a digest, so the rows are found by the model names that runs and previews recorded."""
    database.execute(
        """
        DELETE FROM results WHERE model IN (
            SELECT json_extract(model_record.value, '$.name') FROM runs, json_each(log, '$.models') AS model_record
                WHERE json_extract(model_record.value, '$.setup.weights') = :identity
            UNION SELECT json_extract(experiment, '$.session.model') FROM previews
                WHERE json_extract(preview, '$.setup.weights') = :identity
        )
        """,
        {"identity": EMPTY_IDENTITY},
    )


def drop_outputs_without_reasoning_markers(database: Database) -> None:
    """llama-server removed the control tokens that delimit reasoning. Cached logprobs are unaffected and are kept."""
    database.execute("""
        DELETE FROM results WHERE instr(reply, '"new_tokens":') AND model IN (
            SELECT json_extract(model_record.value, '$.name')
                FROM runs JOIN contents ON digest = experiment, json_each(log, '$.models') AS model_record
                WHERE json_extract(model_record.value, '$.setup.backend') LIKE 'llama-server%'
                AND instr(contents.json, '"thinking":')
        )
    """)


MIGRATIONS = {
    "create_tables": create_tables,
    "remember_searches_and_paces": create_search_and_throughput_tables,
    "drop_results_of_empty_identity": drop_results_of_empty_identity,
    "drop_replies_without_reasoning_markers": drop_outputs_without_reasoning_markers,
}
"""The migrations, in order. Stores record the keys, so append entries and never change an existing key or script."""
