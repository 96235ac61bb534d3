"""The `pymcts` command.

app.py lists the commands, and each has a module of its name. shared.py holds their common options,
board.py shows positions and reads moves, and plot.py draws the picture of `analyse`.
"""
