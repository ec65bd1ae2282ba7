"""The one writer of conversations, messages and calls.

Every route takes the same steps, with a record that `conversations.formats` has parsed:

    prepare   `prepare`            Digests, token counts, the price, the agent. No lock is held.
    lock      `costs.ledger`       The users of these records, not the installation.
    match     `loading`, `match`   Is it a repeat? Which conversation and thread? Which messages are new?
    store     `store`              The plan is written in one short transaction.
    react     `analysis`           What was marked as due in that transaction.

`calls` leads model calls through those steps, and `writer` whole conversations and appended messages.
`traces` does so for spans, with `kept_spans` and `relabelling` for a trace that comes in parts.
"""
