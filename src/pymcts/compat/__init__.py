"""Stand-ins for other projects' searches. docs/migration.md has the line to change for each.

Each project has a package. They share `trees`, which runs their searches on the engine, and
`shortcuts`, which decides when faster code may stand in for the user's. `special_cases` reads a
net's wrapper for that, in the terms of `dependence`.
"""
