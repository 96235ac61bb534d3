"""GTP, UCI and Gomocup, spoken in both directions.

gtp/, uci/ and gomocup/ hold one protocol each, and share these:

engine.py    pymcts as an engine: a search that keeps its tree, and its share of the clock
opponent.py  another program as a player, with pymcts as its controller
programs.py  the string that names such a program
process.py   its process
lines.py     a stream's lines, with a time limit
"""

from pymcts.protocols.programs import make_opponent

__all__ = ["make_opponent"]
