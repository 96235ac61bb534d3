"""The page of `pymcts serve`. Nothing here is public.

The page holds its game's moves and sends them with each request, so the server keeps no games.

views.py       positions, searches and trees, as the page is told them
host.py        the game, its player, and the snapshots of that player's run
server.py      the routes and their limits
connection.py  how long a client may keep the server waiting
guard.py       who may ask
page/          what runs in the browser
"""
