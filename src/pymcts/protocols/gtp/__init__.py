"""The Go Text Protocol, version 2, with KGS's and Leela Zero's commands.

server.py    reads a controller's lines, and writes the replies
commands.py  what each command does
board.py     the game as the controller sets it up and plays it
moves.py     chooses and analyses moves on that board
clock.py     the time controls
analysis.py  the options and the output of Leela Zero's analysis
handicap.py  where handicap stones go
sgf.py       the games that `loadsgf` reads
notation.py  vertices, colours, numbers and results
opponent.py  the other direction: a GTP program as a player
"""
