"""OpenTelemetry traces: `wire` decodes them, one module reads a convention, and `reading` finds calls."""
