"""Stand-ins for other projects' searches. docs/migration.md has the line to change for each."""
