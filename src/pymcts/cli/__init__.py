"""The `pymcts` command.

app.py lists the commands, and each has a module of its name. shared.py holds their common options,
placement.py puts their players on a device, board.py shows positions, replay.py shows saved games,
and plot.py draws the picture of `analyse`.
"""
