"""UCI, for chess. server.py is pymcts as an engine, which reads `go` by limits.py and reports by
info.py. opponent.py is another engine as a player. Both read options by options.py.
"""
