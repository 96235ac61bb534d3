"""Games that others have played, from PGN, SGF and the arena's files."""
