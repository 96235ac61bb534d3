"""The `pymcts` command. app.py lists the commands, and each has a module of its name.

The other modules:

shared.py         the options that several commands take, and tables and JSON
placement.py      puts a player on a device
board.py          a position as text
best_moves.py     a search's best moves, for `analyse` and for hints
plot.py           their picture
terminal_game.py  the game of `play`
replay.py         a saved game, for `play --replay`
match_results.py  what `arena` prints
timing.py         what `bench` measures
pbrain.py         `engine` under the name that Piskvork needs
"""
