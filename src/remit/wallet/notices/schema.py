"""The tables of notices and their deliveries. A released step is never edited."""

from remit.storage import Schema

SCHEMA = Schema(
    "notices",
    [
        # A counter gives each seq, since PostgreSQL's sequences commit out of order, and readers would skip.
        # `source` is a grant's name, or empty for the owner.
        """
        CREATE TABLE notice_counter (seq BIGINT NOT NULL);
        INSERT INTO notice_counter VALUES (0);
        CREATE TABLE notices (
            seq BIGINT PRIMARY KEY, source TEXT NOT NULL, at DOUBLE PRECISION NOT NULL, notice TEXT NOT NULL);
        CREATE INDEX notices_source ON notices (source, seq);
        CREATE TABLE notice_channels (
            name TEXT PRIMARY KEY, seq BIGINT NOT NULL, tally TEXT NOT NULL,
            paused_until DOUBLE PRECISION NOT NULL, problem TEXT);
        CREATE TABLE notice_deliveries (
            channel TEXT NOT NULL, seq BIGINT NOT NULL, at DOUBLE PRECISION NOT NULL, tries INTEGER NOT NULL,
            due_at DOUBLE PRECISION NOT NULL, notice TEXT NOT NULL, PRIMARY KEY (channel, seq))
        """
    ],
)
