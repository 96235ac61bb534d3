"""What the cells of a table's header say about its columns."""

import re
from collections.abc import Sequence

ROLES = {
    "x": "x xcoord xcoordinate xpos east easting",
    "y": "y ycoord ycoordinate ypos north northing",
    "z": "z zcoord zcoordinate zpos",
    "latitude": "lat latitude",
    "longitude": "lon lng long longitude",
    "label": "id index no nr number node name city label",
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
    return [role or _angle(each) for role, each in zip(roles, words, strict=True)]


def metric_of(roles: Roles) -> str | None:
    return next((metric for metric, axes in AXES.items() if set(axes) <= set(roles)), None)


def _angle(words: Sequence[str]) -> str | None:
    """As in "stop_lat" or "latitude_deg": taken for x and y, degrees would measure wrongly."""
    return next((role for role in map(ROLE_OF.get, words) if role in AXES["great-circle"]), None)
