"""The `lobemr` command: one module for each subcommand."""
