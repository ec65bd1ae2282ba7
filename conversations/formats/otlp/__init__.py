"""OpenTelemetry's spans and log records, read as model calls.

wire          Decodes a body into spans, each with its `labels`.
conventions   One module for each tracer: what a span reports about a call.
grouping      Which spans are one call, and which only repeat a sum.
calls         One call's spans, as a record for the writer.
reading       Leads an export through those steps. `records_in` does it all.
"""
