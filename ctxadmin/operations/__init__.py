"""Running an installation: its processes, its health and its backups."""
