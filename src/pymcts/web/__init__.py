"""The page of `pymcts serve`. Nothing here is public.

The page holds its game's moves and sends them with each request, so the server keeps no games.

server.py       the routes and their limits
guard.py        refuses requests from other sites
connection.py   drops a client that keeps the server waiting
host.py         the game and its player
watched_run.py  the curves and snapshots of that player's run
views.py        positions, searches and trees as data for the page
page/           what runs in the browser
"""
