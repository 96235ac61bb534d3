import json
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cards import WHIST, Guess

import pymcts
from pymcts.arena import Player, make_player
from pymcts.cli.app import main
from pymcts.web.guard import Guard
from pymcts.web.host import Host
from pymcts.web.server import MOST_BYTES, MOST_SEARCHES

EXAMPLES = Path(__file__).parents[2] / "examples"
ANALYSIS = {"moves": [], "purpose": "analysis"}


def send(url, path, body=None, **headers):
    """The connection and its reply. A body that is not bytes is sent as JSON."""
    connection = HTTPConnection(urlsplit(url).netloc)
    body = body if isinstance(body, bytes | None) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, body, headers)
    return connection, connection.getresponse()


def ask(*request, **headers):
    """The status, and the last line of the reply."""
    connection, reply = send(*request, **headers)
    with closing(connection):
        return reply.status, json.loads(reply.read().splitlines()[-1])


def test_a_position_and_a_move(served):
    url = served("connect4", "uct:300")
    assert url.startswith("http://127.0.0.1:")
    moves = [0, 1, 0, 1, 0, 1]
    _, position = ask(url, "/api/position", {"moves": moves})
    assert (position["mover"], position["cells"][-7:]) == (0, "XO.....")
    assert position["history"][-1] == {"action": 1, "name": "2", "mover": 1, "from": None, "to": 22}
    _, found = ask(url, "/api/search", {"moves": moves, "purpose": "move"})
    assert (found["action"], found["proven"]) == (0, True)
    for asked, made in (None, 300), (20, 20):
        body = {"moves": [], "purpose": "move", "simulations": asked}
        assert ask(url, "/api/search", body)[1]["simulations"] == made


def test_bad_requests_get_a_reason_and_the_server_goes_on(served):
    url = served("tictactoe")
    for status, reason, path, body, headers in [
        (403, "Host", "/", None, {"Host": "example.org"}),
        (403, "Host", "/api/game", None, {"Host": "localhost.example.org:80"}),
        (403, "another site", "/api/search", ANALYSIS, {"Origin": "http://example.org"}),
        (403, "another site", "/api/search", ANALYSIS, {"Origin": "http://127.0.0.1:1"}),
        (403, "another site", "/api/search", ANALYSIS, {"Origin": "null"}),
        (404, "Not Found", "/../server.py", None, {}),
        (404, "not a run folder", "/api/run", None, {}),
        (404, "no snapshot 3", "/api/search", ANALYSIS | {"snapshot": 3}, {}),
        (405, "Not Allowed", "/api/position", None, {}),
        (413, "32,768 bytes", "/api/position", b" " * (MOST_BYTES + 1), {}),
        (400, "Invalid JSON", "/api/position", b"\xff{", {}),
        (400, "Invalid JSON", "/api/position", b"[" * 30_000, {}),
        (400, "moves.0", "/api/position", {"moves": ["4"]}, {}),
        (400, "at most 2000", "/api/position", {"moves": [0] * 2001}, {}),
        (400, "action 4 is illegal", "/api/position", {"moves": [4, 4]}, {}),
        (400, "no seat is to move", "/api/search", ANALYSIS | {"moves": [0, 3, 1, 4, 2]}, {}),
        (400, "simulations", "/api/search", ANALYSIS | {"simulations": 10**7}, {}),
        (400, "snapshot", "/api/search", ANALYSIS | {"snapshot": "../model.safetensors"}, {}),
        (400, "player", "/api/search", ANALYSIS | {"player": "python:bot.py:choose"}, {}),
    ]:
        answer = ask(url, path, body, **headers)
        assert (answer[0], reason in answer[1]["error"]) == (status, True), answer
    assert ask(url, "/api/position", {"moves": []}, Origin=url.rstrip("/"))[0] == 200
    connection, page = send(url, "/", Host="localhost:8000")
    with closing(connection):
        assert "default-src 'self'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("host", "closed", "opened"),
    [
        ("[::1]:80", True, True),
        ("192.168.1.5:8000", False, True),
        ("Den:8000", True, True),
        ("example.org", False, False),
        ("", False, False),
    ],
)
def test_only_a_server_that_is_open_answers_to_any_address(host, closed, opened):
    verdicts = [Guard(None, ["den"], is_open)._refusal({"host": host}) for is_open in (False, True)]
    assert [verdict is None for verdict in verdicts] == [closed, opened]


@pytest.mark.timeout(50)  # which is less than the searches would last
def test_searches_are_limited_and_one_stops_when_its_client_goes(served):
    url = served("go", "uct")
    with ExitStack() as stack:
        for _ in range(MOST_SEARCHES):
            connection, reply = send(url, "/api/search", ANALYSIS)
            stack.callback(connection.close)
            assert json.loads(reply.readline())["action"] is None
        move = ANALYSIS | {"purpose": "move", "simulations": 1}
        assert ask(url, "/api/search", move)[0] == 429
        connection.close()
        while ask(url, "/api/search", move)[0] == 429:
            time.sleep(0.05)


def test_a_run_offers_its_curves_and_snapshots_as_they_appear(served, tmp_path):
    settings = {"self_play.games": 4, "data.warm_up": 2, "threads": 1}
    pymcts.train("tictactoe", tmp_path, iterations=1, settings=settings)
    url = served("tictactoe", f"{tmp_path}:0")

    def value(snapshot):
        return ask(url, "/api/search", {"moves": [], "purpose": "move", "snapshot": snapshot})[1][
            "value"
        ]

    assert value("latest") == value(1) != value(0)
    pymcts.train("tictactoe", tmp_path, iterations=2)
    _, run = ask(url, "/api/run")
    assert (run["snapshots"], len(run["rows"])) == ([0, 1, 2], 2)
    assert run["rows"][1].keys() >= {"seconds", "policy_loss", "value_loss"}
    assert value("latest") == value(2) != value(1)


def test_a_failing_player_is_named(served, tmp_path):
    (tmp_path / "bot.py").write_text("def choose(state):\n    return 99\n")
    url = served("tictactoe", f"python:{tmp_path}/bot.py:choose")
    _, answer = ask(url, "/api/search", {"moves": [], "purpose": "move"})
    assert "bot.py:choose failed in the initial state" in answer["error"]
    assert ask(url, "/api/search", ANALYSIS)[1]["proven"]


@pytest.mark.timeout(50)  # which is less than the program is waited for
@pytest.mark.parametrize("purpose", ["move", "analysis"])
def test_a_long_wait_holds_up_neither_other_requests_nor_ctrl_c(purpose):
    player = f"gtp:{shlex.join([sys.executable, '-c', 'import time; time.sleep(99)'])}"
    command = [sys.executable, "-m", "pymcts", "serve", "go", player, "--port=0", "--threads=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        url = server.stdout.readline().split()[1]
        connection, reply = send(url, "/api/search", {"moves": [], "purpose": purpose})
        with closing(connection):
            assert json.loads(reply.readline())["action"] is None
            assert ask(url, "/api/game")[1]["name"] == "go"
            server.terminate()
            assert server.communicate() == ("", "")


def test_the_tree_holds_the_most_visited_lines():
    game = pymcts.make_game("connect4")
    views = Host(game, make_player("uct", game), threads=1).search([], False, None, "latest")
    view = next(each for each in views if each["tree"] and each["simulations"] > 5000)
    assert sum(node["visits"] for node in view["tree"]) == view["simulations"]
    assert view["tree"][0]["replies"][0]["replies"]


def test_chance_lists_its_odds_and_rolls():
    game = pymcts.make_game(f"{EXAMPLES}/frozen_lake.py")
    position = Host(game, make_player("random", game)).position([1])
    assert (position["mover"], position["cells"]) == (pymcts.CHANCE, None)
    assert sum(each["odds"] for each in position["options"]) == pytest.approx(1)
    assert position["roll"] in [each["action"] for each in position["options"]]


def test_a_port_in_use_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "tictactoe", "--port", str(taken.getsockname()[1])]) == 2
    assert capsys.readouterr().err.endswith(": address already in use\n")


def table_replies(url, **request):
    connection, reply = send(url, "/api/table", request)
    with closing(connection):
        return reply.read().decode()


def test_no_reply_holds_another_seats_cards(served):
    """Every other card is first named when it is played, and no reply has room for a secret."""
    url = served(EXAMPLES / "whist.py", "uct:30")
    text, own = table_replies(url, seat=2), None
    for trick in range(6):
        view = json.loads(text.splitlines()[-1])
        text += table_replies(url, table=view["table"], hint=True)
        *played, hand = view["information"].splitlines()
        own = own or set(hand.split()[2:])
        named = set(re.findall(r"\b[TJQKA][shdc]\b", text.replace(view["table"], "")))
        assert named <= own | set(re.findall(r"\d: (\w\w)", " ".join(played)))
        assert len(own) == 5
        assert sum(row.count(":") for row in played) <= 4 * trick + 3
        assert view.keys() == {"seat", "information", "options", "returns", "table", "hint"}
        assert (view["returns"] is None) == bool(view["options"]) == (trick < 5)
        for option in view["options"][:1]:
            text = table_replies(url, table=view["table"], action=option["action"])
    assert ask(url, "/api/table", {"table": view["table"], "action": 0})[0] == 400
    assert ask(url, "/api/table", {"table": "gone"})[0] == 404
    assert ask(url, "/api/table", {"seat": 4})[0] == 400
    assert ask(url, "/api/position", {"moves": []})[0] == 404


def test_replies_are_the_same_whatever_the_others_hold(monkeypatch):
    def replies(coin):
        game = Guess()
        monkeypatch.setattr(game, "chance_outcomes", lambda _: [(coin, 1.0)])
        monkeypatch.setattr("secrets.token_urlsafe", lambda _: "name")
        tables = Host(game, make_player("uct:20", game)).tables
        return [*tables.visit(None, 0, None, False), *tables.visit("name", 0, 0, False)]

    assert replies(0) == replies(1)


def test_a_failure_at_a_table_does_not_quote_the_deal():
    def fail(state):
        raise RuntimeError(state)

    tables = Host(pymcts.make_game(WHIST), Player("faulty", choose=fail)).tables
    with pytest.raises(pymcts.Error, match=r"^the game or its player failed; [a-z ]+$"):
        list(tables.visit(None, 1, None, False))
