import io
import random
from functools import partial

import pytest

from pymcts.cli.engine import engine_player
from pymcts.protocols.engine import Engine
from pymcts.protocols.gomocup.brain import serve_gomocup
from pymcts.protocols.gtp.server import serve_gtp
from pymcts.protocols.lines import Lines
from pymcts.protocols.uci.server import serve_uci


@pytest.fixture(scope="session")
def new_engine():
    def make(game, player="uct:20"):
        return Engine(partial(engine_player, game, player, None, 1, random.Random(0)), 1, seed=0)

    return make


@pytest.fixture(scope="session")
def converse(new_engine):
    """All that an engine writes in answer to some lines, or to bytes."""

    def run(protocol, engine, *lines):
        sent = b"\n".join(each if isinstance(each, bytes) else each.encode() for each in lines)
        engine, written = new_engine(engine) if isinstance(engine, str) else engine, []
        serve = {"gtp": serve_gtp, "uci": serve_uci, "gomocup": serve_gomocup}[protocol]
        serve(engine, Lines(io.BytesIO(sent)), written.append)
        return "".join(written)

    return run


@pytest.fixture
def gtp(converse):
    """The replies, each without its closing empty line."""

    def run(engine, *lines):
        *replies, rest = converse("gtp", engine, *lines).split("\n\n")
        assert rest == ""
        return [reply.rstrip() for reply in replies]

    return run


@pytest.fixture
def budgets(monkeypatch):
    """Notes the seconds that the clock allows for each move. The moves are searched briefly."""
    allowed, best_move = [], Engine.best_move

    def note(engine, line, seconds, *_):
        allowed.append(seconds)
        return best_move(engine, line, 0)

    monkeypatch.setattr(Engine, "best_move", note)
    return allowed
