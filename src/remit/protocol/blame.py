"""The outcome codes by which a client drops a delivery through no fault of its agent's."""

NO_FAULT_CODES = frozenset(
    {
        # The owner, or the passing of time, ended the request.
        *("denied", "cancelled", "lapsed", "superseded", "interrupted", "replaced"),
        *("expired", "quote_expired", "deadline_passed"),
        # A planner has declined, or the words name what the wallet does not have.
        *("declined", "cannot_plan"),
        # The owner's policy, which agents cannot see.
        *("over_transaction_limit", "over_daily_limit", "slippage_too_high", "below_price_floor"),
        *("token_not_allowed", "agent_not_allowed", "network_fee_too_high"),
        *("no_budget", "no_price_floor", "recipient_not_listed", "approval_required", "outside_approval"),
        *("frozen", "not_granted", "over_grant_limit", "grant_ended"),
        *("host_not_listed", "price_too_high", "insecure_url", "private_address"),
        *("no_bridge", "bridge_fee_not_covered", "plan_from_words"),
        # The owner's funds, settings and keys.
        *("insufficient_funds", "unknown_token", "unknown_kind", "no_code", "wrong_chain", "invalid_config"),
        *("key_locked", "wrong_domain", "wrong_password", "bad_signer"),
        *("key_conflict", "already_sent", "account_busy", "too_many_requests"),
        # The owner's node and store.
        *("simulation_unsupported", "rpc_error", "rpc_unavailable", "storage_unavailable", "lease_lost"),
    }
)
"""The hub counts such a delivery neither as owed nor against the agent. Any other code counts against it."""

SILENCE_CODES = frozenset({"timeout", "agent_gone", "invalid_response"})
"""With these a hub says that no answer of the agent's came. It can show nothing that the agent signed."""

PROVOKABLE_CODES = frozenset(
    {"quote_expired", "wrong_chain", "network_fee_too_high", "insufficient_funds", "no_code"}
)
"""No-fault codes that an agent can bring about. A client counts one once a rival has passed instead."""
