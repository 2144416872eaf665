"""A bank's tables, in a schema of their own."""

from jitmem.errors import InputError
from jitmem.memory.storage.store import FORMAT, Connection
from jitmem.support.files import check_format

SCHEMA = "jitmem_bank"

# A position is drawn under its namespace's lock. A sequence that cached numbers would break their order.
_POSITION = "position BIGINT GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY"
# Compared byte by byte, as SQLite does, whatever the database's locale.
_NAME = 'TEXT COLLATE "C"'
_TABLES = f"""
CREATE TABLE bank_format (version INTEGER PRIMARY KEY);
INSERT INTO bank_format VALUES ({FORMAT});
CREATE TABLE batches (id {_NAME} PRIMARY KEY);
CREATE TABLE headings (
    {_POSITION}, id {_NAME} NOT NULL, namespace {_NAME} NOT NULL, success INTEGER,
    benchmark TEXT NOT NULL, variant TEXT NOT NULL, task_id TEXT NOT NULL, description TEXT NOT NULL,
    created_at DOUBLE PRECISION, expires_at DOUBLE PRECISION, recall TEXT, hidden_tags TEXT,
    fingerprint BIGINT, UNIQUE (id, namespace)
);
CREATE INDEX by_namespace ON headings (namespace, position);
CREATE INDEX waiting ON headings (namespace, position) WHERE success IS NULL;
CREATE INDEX expiries ON headings (namespace, expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE contents (
    position BIGINT PRIMARY KEY,
    verdict TEXT NOT NULL, provenance TEXT NOT NULL, metadata TEXT NOT NULL, lessons TEXT NOT NULL,
    trajectory TEXT NOT NULL
);
CREATE TABLE tags (tag BIGINT, position BIGINT, PRIMARY KEY (tag, position));
CREATE INDEX tagged ON tags (position);
CREATE TABLE embeddings (
    position BIGINT, model {_NAME}, vector BYTEA NOT NULL, PRIMARY KEY (position, model)
);
CREATE TABLE erased (mark {_NAME} PRIMARY KEY);
CREATE TABLE recalls (
    {_POSITION}, id {_NAME} NOT NULL UNIQUE, namespace {_NAME} NOT NULL, at DOUBLE PRECISION NOT NULL,
    holdout DOUBLE PRECISION NOT NULL, held_out INTEGER NOT NULL,
    status TEXT, seconds DOUBLE PRECISION, curator_calls BIGINT, input_tokens BIGINT, output_tokens BIGINT,
    dollars DOUBLE PRECISION, briefing_tokens BIGINT,
    answered_at DOUBLE PRECISION, success INTEGER, score DOUBLE PRECISION, steps BIGINT
);
CREATE INDEX recalls_by_namespace ON recalls (namespace, position);
"""
# From the catalogue, which lists what the user has no privilege for too.
_IN_SCHEMA = f"FROM pg_class JOIN pg_namespace owner ON owner.oid = relnamespace WHERE nspname = '{SCHEMA}'"
SIZE = f"SELECT sum(pg_total_relation_size(pg_class.oid)) {_IN_SCHEMA} AND relkind = 'r'"


def holds_a_bank(db: Connection, name: str) -> bool:
    """Raises InputError if the schema holds something else, or a bank of a newer format."""
    tables = {table for (table,) in db.execute(f"SELECT relname {_IN_SCHEMA}")}
    if not tables:
        return False
    version = None
    if "bank_format" in tables:
        (version,) = db.execute(f"SELECT max(version) FROM {SCHEMA}.bank_format").fetchone()
    if version is None:
        raise InputError(f"The schema {SCHEMA} of {name} is not a jitmem bank. Use another database.")
    check_format(name, version, FORMAT)
    return True


def create_tables(db: Connection, name: str) -> None:
    (encoding,) = db.execute("SHOW server_encoding").fetchone()
    if encoding != "UTF8":
        raise InputError(
            f"The database {name} has the encoding {encoding}, and a bank needs UTF8. Make one with "
            "`createdb --encoding UTF8 --template template0`."
        )
    # IF NOT EXISTS would need a privilege that the owner of a schema made for it can do without.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (SCHEMA,)).fetchone():
        db.execute(f"CREATE SCHEMA {SCHEMA}")
    db.execute(_TABLES)
