"""The wallet's tables. A released step is never edited."""

from remit.storage import Schema

SCHEMA = Schema(
    "wallet",
    [
        """
        CREATE TABLE wallet_commits (
            seq SERIAL_KEY, key TEXT NOT NULL UNIQUE, intent_id TEXT NOT NULL UNIQUE, status TEXT NOT NULL,
            receipt TEXT NOT NULL, delivery TEXT NOT NULL);
        CREATE INDEX wallet_commits_pending ON wallet_commits (seq) WHERE status = 'pending';
        CREATE TABLE wallet_transactions (hash TEXT PRIMARY KEY, key TEXT NOT NULL);
        CREATE TABLE wallet_spending (
            key TEXT NOT NULL, chain TEXT NOT NULL, token TEXT NOT NULL, units TEXT NOT NULL,
            counts_until DOUBLE PRECISION NOT NULL, PRIMARY KEY (key, token));
        CREATE INDEX wallet_spending_current ON wallet_spending (counts_until);
        CREATE TABLE wallet_requests (
            key TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, open_until DOUBLE PRECISION NOT NULL,
            request TEXT NOT NULL);
        CREATE INDEX wallet_requests_open ON wallet_requests (open_until)
        """,
        # Renaming the first tables stops a process of the first release. upgrade.py then empties them.
        # In wallet_payments, every column but `record` repeats a fact of it for queries.
        """
        ALTER TABLE wallet_commits RENAME TO wallet_v1_commits;
        ALTER TABLE wallet_requests RENAME TO wallet_v1_requests;
        ALTER TABLE wallet_spending RENAME TO wallet_v1_spending;
        DROP TABLE wallet_transactions;
        CREATE TABLE wallet_payments (
            seq SERIAL_KEY, key TEXT NOT NULL UNIQUE, stage TEXT NOT NULL, status TEXT NOT NULL,
            account TEXT, lane TEXT, runner TEXT, lapses_at DOUBLE PRECISION,
            dated_at DOUBLE PRECISION NOT NULL, unreported INTEGER NOT NULL, words TEXT NOT NULL,
            grant_name TEXT, part_of TEXT, chain TEXT, token TEXT, amount TEXT, record TEXT NOT NULL);
        CREATE INDEX wallet_payments_grant ON wallet_payments (grant_name, dated_at, seq)
            WHERE grant_name IS NOT NULL;
        CREATE INDEX wallet_payments_stage ON wallet_payments (stage, account, seq);
        CREATE INDEX wallet_payments_date ON wallet_payments (dated_at, seq);
        CREATE INDEX wallet_payments_lane ON wallet_payments (lane, account) WHERE lane IS NOT NULL;
        CREATE INDEX wallet_payments_runner ON wallet_payments (runner) WHERE runner IS NOT NULL;
        CREATE INDEX wallet_payments_unreported ON wallet_payments (seq) WHERE unreported = 1;
        CREATE TABLE wallet_parts (
            key TEXT PRIMARY KEY, bundle TEXT NOT NULL, state TEXT NOT NULL, is_gone INTEGER NOT NULL,
            number BIGINT NOT NULL, record TEXT NOT NULL);
        CREATE INDEX wallet_parts_bundle ON wallet_parts (bundle, state, is_gone, number);
        CREATE TABLE wallet_names (
            sort TEXT NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (sort, name));
        CREATE TABLE wallet_accounts (
            account TEXT PRIMARY KEY, turn BIGINT NOT NULL, landings BIGINT NOT NULL DEFAULT 0,
            final_at DOUBLE PRECISION, final_nonce BIGINT);
        CREATE TABLE wallet_nonces (
            key TEXT NOT NULL, nonce BIGINT NOT NULL, account TEXT NOT NULL, mined INTEGER NOT NULL,
            token TEXT NOT NULL, units TEXT NOT NULL, fee TEXT NOT NULL, PRIMARY KEY (key, nonce));
        CREATE INDEX wallet_nonces_account ON wallet_nonces (account, nonce);
        CREATE INDEX wallet_nonces_unmined ON wallet_nonces (account) WHERE mined = 0;
        CREATE TABLE wallet_authorizations (
            key TEXT PRIMARY KEY, account TEXT NOT NULL, token TEXT NOT NULL, units TEXT NOT NULL);
        CREATE TABLE wallet_contents (key TEXT PRIMARY KEY, content TEXT NOT NULL);
        CREATE TABLE wallet_charges (
            key TEXT NOT NULL, attempt INTEGER NOT NULL, scope TEXT NOT NULL, chain TEXT NOT NULL,
            token TEXT NOT NULL, units TEXT NOT NULL, counts_until DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (key, attempt, scope, token));
        CREATE INDEX wallet_charges_ending ON wallet_charges (counts_until);
        CREATE TABLE wallet_totals (
            scope TEXT NOT NULL, chain TEXT NOT NULL, token TEXT NOT NULL, units TEXT NOT NULL,
            PRIMARY KEY (scope, chain, token));
        CREATE TABLE wallet_grants (
            name TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, record TEXT NOT NULL);
        CREATE TABLE wallet_freeze (frozen_by TEXT NOT NULL, at DOUBLE PRECISION NOT NULL);
        CREATE TABLE wallet_decisions (
            seq SERIAL_KEY, at DOUBLE PRECISION NOT NULL, made_by TEXT NOT NULL, action TEXT NOT NULL,
            subject TEXT NOT NULL, detail TEXT NOT NULL)
        """,
    ],
)
