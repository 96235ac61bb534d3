"""Drop-in replacements for other projects' searches. docs/migration.md has the import for each.

Each project has a package. They share `trees`, which runs their searches on the engine. A shortcut
replaces the user's code with something faster: `fingerprints` recognises the originals' own code,
for which that is safe, and `shortcuts` compares a shortcut's answers with the user's.
"""
