"""What the cells of a table's header say about its columns."""

import re
from collections.abc import Sequence

ROLES = {
    "x": "x xcoord xcoordinate xpos east easting",
    "y": "y ycoord ycoordinate ypos north northing",
    "z": "z zcoord zcoordinate zpos",
    "latitude": "lat latitude latitud latitudine breitengrad",
    "longitude": "lon lng long longitude longitud longitudine längengrad laengengrad",
    "label": "id index no nr number node name city label stop",
    "quantity": "demand population weight cost price distance dist from to time year zip",
}
ROLE_OF = {word: role for role, words in ROLES.items() for word in words.split()}
AXES = {"euclidean": ("x", "y"), "great-circle": ("latitude", "longitude")}

Roles = list[str | None]


def roles_of(cells: Sequence[str]) -> Roles:
    """Case, punctuation and a unit in brackets do not matter, as in "X-coord (km)"."""
    # A title that was split at its spaces: "X and Y of the depots".
    if "and" in map(str.lower, cells):
        return [None] * len(cells)
    words = [re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", cell.lower())) for cell in cells]
    roles = [ROLE_OF.get("".join(each)) for each in words]
    if metric_of(roles):
        return roles
    # As in "stop_lat", "Latitude deg" or "pos_x". Among spaces, x or y may be a word of a title.
    for index, cell in enumerate(cells):
        axes = AXES["great-circle"] + (() if " " in cell else AXES["euclidean"])
        mentioned = (role for role in map(ROLE_OF.get, words[index]) if role in axes)
        roles[index] = roles[index] or next(mentioned, None)
    return roles


def metric_of(roles: Roles) -> str | None:
    return next((metric for metric, axes in AXES.items() if set(axes) <= set(roles)), None)
