"""OpenTelemetry traces: `wire` decodes them, a module reads each convention, and `receiving` saves."""
