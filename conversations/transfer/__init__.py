"""Import, export and database sync. They read with `formats` and write with `recording`."""
