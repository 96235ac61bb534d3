"""The `pymcts` command: argument handling and display only."""
