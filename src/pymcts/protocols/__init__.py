"""GTP and Gomocup, spoken in both directions. Nothing here is public.

lines.py      a stream's lines, with a time limit
notation.py   moves and results as each protocol writes them
engine.py     pymcts as an engine: a position, a kept tree and a share of the clock
gtp.py        that engine under a GTP controller, with these:
  board.py      the game as the controller sets it up and plays it
  handicap.py   where handicap stones go
  sgf.py        the games that `loadsgf` reads
  clock.py      the time controls
  analysis.py   Leela Zero's analysis
gomocup.py    that engine under a Gomocup manager
opponents.py  other programs, with pymcts as their controller
process.py    such a program's process
"""
