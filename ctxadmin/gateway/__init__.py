"""The gateway: a relay to the Messages API that records each call, and lets budgets and policies act.

    the relay's process      application ─▶ keys ─▶ admission ─▶ modes ─▶ relay ─▶ upstream
                                                                            │
                                                                          spool
                                                                            │
    the recorder's process                            recorder ─▶ recording ─▶ conversations.recording

An ordinary call reads no database. What it needs is in the `snapshot`, which a thread refreshes.
Only the relay's process imports `application`, and with it aiohttp.
"""
