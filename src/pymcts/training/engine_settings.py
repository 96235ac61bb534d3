"""The engine's own settings as TOML tables, so that the trainer offers every one of them."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from pymcts._support.settings import check_keys, is_none
from pymcts.search import PUCT, UCT, Dirichlet, Gumbel, PlayConfig, SearchConfig

SIMULATIONS = 64  # Unless set: self-play wants far fewer than a match.
RULES: dict[str, type] = {"puct": PUCT, "uct": UCT, "gumbel": Gumbel}


def to_table(settings: Any) -> Any:
    if not is_dataclass(settings):
        return list(settings) if isinstance(settings, tuple) else settings
    table = {field.name: to_table(getattr(settings, field.name)) for field in fields(settings)}
    name = type(settings).__name__.lower()
    return {"name": name} | table if name in RULES else table


def _from_table(kind: type, table: Any, **defaults: Any) -> Any:
    if isinstance(table, kind):
        return table
    if not isinstance(table, Mapping):
        raise ValueError(f"should be a table, not {table!r}")
    check_keys(table, (field.name for field in fields(kind)))
    try:
        return kind(**defaults | {key: _value(key, value) for key, value in table.items()})
    except TypeError as error:  # pydantic names the key for a ValueError only.
        raise ValueError(str(error)) from None


def _value(key: str, value: Any) -> Any:
    if key == "rule" and isinstance(value, str | Mapping):
        table = {"name": value} if isinstance(value, str) else dict(value)
        name = table.pop("name", "puct")
        if str(name).lower() not in RULES:
            raise ValueError(f"rule must be one of {', '.join(RULES)}, not {name!r}")
        return _from_table(RULES[name.lower()], table)
    if key in ("noise", "move_noise") and isinstance(value, Mapping):
        return _from_table(Dirichlet, value)
    return None if is_none(value) else value


SearchTable = Annotated[
    SearchConfig,
    PlainValidator(lambda table: _from_table(SearchConfig, table, simulations=SIMULATIONS)),
    PlainSerializer(to_table),
]
PlayTable = Annotated[
    PlayConfig,
    PlainValidator(lambda table: _from_table(PlayConfig, table)),
    PlainSerializer(to_table),
]
