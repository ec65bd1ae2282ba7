"""Import paths from 0.1.0 that users' programs rely on."""
