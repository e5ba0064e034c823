"""The `streamhub` command: one file for each subcommand."""
