"""The page in a real browser. Set PYMCTS_SCREENSHOTS to a folder to keep a picture of each test."""

import os
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

import pymcts
from pymcts.games.playthrough import Playthrough

pytestmark = pytest.mark.programs

EXAMPLES = Path(__file__).parents[2] / "examples"
NIM = EXAMPLES / "nim.py"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url, width=1280, height=860):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.driver.get(url)
        self.settle()

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def text(self, selector):
        return self.all(selector)[0].text

    def wait(self, condition):
        stale = [StaleElementReferenceException]
        return WebDriverWait(self.driver, 60, 0.02, stale).until(lambda _: condition())

    def settle(self):
        """Until it is the person's turn, or the game is over."""
        self.wait(lambda: self.all('body[aria-busy="false"], #error:not([hidden])'))
        assert not self.text("#error")

    def click(self, selector, index=0):
        self.all(selector)[index].click()
        self.settle()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def choose(self, menu, text):
        Select(self.all(menu)[0]).select_by_visible_text(text)
        self.settle()

    @property
    def moves(self):
        return [int(each) for each in self.driver.current_url.partition("#")[2].split(",") if each]

    def make_a_move(self):
        if self.all(".movable"):
            self.click(".movable")
        self.click(".target" if self.all(".target") else "#options button")


@pytest.fixture(scope="module")
def driver(debian_program):
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "disable-dev-shm-usage", "disable-background-networking":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    service = webdriver.ChromeService(debian_program("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(driver, served, request):
    """It asks for `served`, so that the servers outlast it."""
    yield Page(driver)
    if folder := os.environ.get("PYMCTS_SCREENSHOTS"):
        driver.save_screenshot(f"{folder}/{request.node.name}.png")
    errors = driver.get_log("browser")
    driver.get("about:blank")
    assert not errors


@pytest.mark.parametrize(
    "name",
    ["connect4", "go:size=5", "checkers", "othello:size=6", "tictactoe", NIM, EXAMPLES / "hex.py"],
    ids=lambda name: Path(name).stem.partition(":")[0],
)
def test_a_whole_game_by_clicks(page, served, name):
    page.open(served(name, "uct:300"))
    while not page.text("#status").startswith("Game over"):
        page.make_a_move()
    game = pymcts.make_game(name)
    state = game.initial_state()
    for action in page.moves:
        state = game.next_state(state, action)
    assert game.is_terminal(state)
    assert len(page.all("#moves button")) == len(page.moves) + 1
    for seat, letters in enumerate(game.grid_spec.pieces if game.grid_spec else ()):
        pieces = sum(map(game.grid_cells(state).count, letters))
        assert len(page.all(f".cell.seat{seat}")) == pieces


def test_seats_undo_the_move_list_and_a_reload(page, served):
    page.open(served("connect4", "uct:50"))
    page.choose("#seat1", "You")
    page.choose("#seat0", "Engine")
    page.click(".cell", 6)  # The top of a column will do.
    assert (len(page.moves), page.moves[1], page.text("#status")) == (3, 6, "Yellow to move")
    page.click("#undo")
    assert len(page.moves) == 1
    page.click(".cell", 0)
    page.click("#moves button", 1)
    assert (len(page.moves), len(page.all(".cell:not(.empty)"))) == (3, 1)
    page.click(".cell", 5)
    played = page.moves
    assert played[1] == 5
    page.driver.refresh()
    page.settle()
    assert page.moves[:3] == played
    page.click("#new")
    assert page.moves == []


def test_undo_right_after_a_move_takes_back_only_that_move(page, served):
    page.open(served("connect4", "uct:50") + "#0,1,2,3")
    page.driver.execute_script(
        "for (const each of arguments) each.click()", *page.all(".cell")[:1], *page.all("#undo")
    )
    page.settle()
    assert page.moves == [0, 1, 2, 3]


def test_the_keyboard_is_enough(page, served):
    page.open(served("gomoku:size=9", "uct:50"))
    page.press(Keys.TAB, Keys.LEFT, Keys.UP, Keys.ENTER)
    assert (page.moves[0], page.driver.switch_to.active_element.accessible_name) == (
        30,
        "d4, Black",
    )
    page.press("u")
    assert page.moves == []


def test_analysis_grows_on_the_board_and_its_tree_unfolds(page, served):
    page.open(served("go:size=9", "uct:50") + "#40,42,24,56")
    page.press("a")
    first = page.wait(lambda: page.text("#verdict"))
    page.wait(lambda: page.text("#verdict") != first and page.all(".hint.best"))
    assert page.all("#values path.curve")
    assert len(page.all("#lines tr")) == 5
    page.click("#tree-panel > summary")

    def shows_replies():
        # The branches move and go while the search runs, so one script finds and clicks one.
        closed = "#tree > li:not(.leaf) > details:not([open]) > summary"
        page.driver.execute_script("document.querySelector(arguments[0])?.click()", closed)
        return any(reply.text for reply in page.all("#tree details[open] li")[:1])

    page.wait(shows_replies)


def test_the_strength_is_sent_with_the_request(page, served):
    page.open(served("connect4", "uct:1000000000"))
    page.choose("#strength", "10")
    page.make_a_move()
    assert len(page.moves) == 2


def test_two_tabs_are_two_games(page, served):
    page.open(url := served("tictactoe"))
    page.click(".cell", 0)
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.open(url)
    page.click(".cell", 8)
    assert (page.moves[0], len(page.moves)) == (8, 2)
    page.driver.close()
    page.driver.switch_to.window(first)
    assert (page.moves[0], len(page.all(".cell:not(.empty)"))) == (0, 2)


def test_a_closed_tab_stops_its_search(page, served, tmp_path):
    """The game notes each step that the search takes."""
    steps, noisy = tmp_path / "steps", tmp_path / "noisy.py"
    note = f"open({str(steps)!r}, 'a').write('.')\n        stones, player = state"
    noisy.write_text(NIM.read_text().replace("stones, player = state", note))
    url, first = served(f"{noisy}:stones=500", "uct"), page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.open(url)
    page.press("a")
    page.wait(lambda: page.text("#verdict"))
    page.driver.close()
    page.driver.switch_to.window(first)
    sizes = [-1]

    def has_stopped(_):
        sizes.append(steps.stat().st_size)
        return sizes[-1] == sizes[-2]

    WebDriverWait(page.driver, 30, 1).until(has_stopped)  # An analysis would last for 60 s.


@pytest.mark.parametrize(
    "name", ["go", "checkers", EXAMPLES / "hex.py"], ids=["go", "pieces", "hex"]
)
def test_it_fits_a_phone(page, served, name):
    page.open(served(name, "uct:20"), width=360, height=740)
    page.make_a_move()
    page.press("a")
    page.wait(lambda: page.text("#verdict"))
    assert page.driver.execute_script("return document.documentElement.scrollWidth") <= 360


def test_chance_rolls_or_is_chosen(page, served):
    page.open(served(EXAMPLES / "frozen_lake.py", "uct:20"))
    page.click("#options button")
    assert len(page.moves) == 2
    page.choose("#seat-1", "You")
    page.click("#new")
    page.click("#options button")
    assert (page.text("#status"), page.text("#options button")[-5:]) == ("Chance moves", "(33%)")
    page.click("#options button")
    assert len(page.moves) == 2


def test_the_text_of_a_game_stays_text(page, served, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    source = NIM.read_text().replace("str(action + 1)", repr(markup))
    (tmp_path / "odd.py").write_text(source.replace("({state[0]})", markup))
    page.open(served(tmp_path / "odd.py", "uct:20"))
    page.make_a_move()
    page.press("a")
    page.wait(lambda: page.all("#tree li"))
    assert all(markup in page.text(part) for part in ("#board", "#options", "#moves", "#lines"))
    assert len({button.text for button in page.all("#options button")}) == 3
    assert not page.all("main img")


def test_curves_follow_a_run_and_a_snapshot_can_be_played(page, served, tmp_path):
    # With fewer games, a fast machine's run is too short to leave any time for a rating.
    settings = {"self_play.games": 512, "threads": 1, "evaluation.rating_share": 0.5}
    pymcts.train("connect4", tmp_path, iterations=2, settings=settings)
    page.open(served("connect4", f"{tmp_path}:10"))
    page.wait(lambda: page.text("#summary").startswith("2 iterations"))
    pymcts.train("connect4", tmp_path, iterations=3)
    page.wait(lambda: page.text("#summary").startswith("3 iterations"))
    assert page.text("#curves").count("minutes") == len(page.all("#curves figure")) == 2
    page.choose("#snapshot", "Iteration 2")
    page.make_a_move()
    assert len(page.moves) == 2


def test_chess_from_a_position_with_a_promotion_and_arrows(page, served):
    def square(name):
        page.click(f'[data-name="{name}"]')

    page.open(served("chess", "uct:300"))
    assert page.all('[data-name="g1"]')[0].accessible_name == "g1, White knight"
    field = page.all("#position")[0]
    field.clear()
    field.send_keys("r3k3/1P3ppp/8/8/8/8/5PPP/4K2R w Kq - 0 1", Keys.ENTER)
    page.wait(lambda: len(page.all(".seat0")) == 6)
    square("b7")
    square("a8")
    assert [each.text for each in page.all("#options button")] == [
        "bxa8=N",
        "bxa8=Q+",
        "bxa8=R+",
        "bxa8=B",
    ]
    page.click("#options button", 1)
    page.driver.refresh()
    page.settle()
    assert field_value(page).startswith("Q")
    square("e1")
    square("g1")
    assert "/5RK1 " in field_value(page)
    page.click("#analyse")
    page.wait(lambda: len(page.all(".arrows polygon")) == 5)


def field_value(page):
    return page.all("#position")[0].get_property("value")


def test_a_whole_game_of_chess_from_blacks_side(page, served):
    page.open(served("chess", "uct:2000"))
    page.choose("#seat1", "You")
    page.choose("#seat0", "Engine")
    assert page.all('[data-name="a1"]')[0].rect["y"] < page.all('[data-name="a8"]')[0].rect["y"]
    while not page.text("#status").startswith("Game over"):
        page.make_a_move()
        if page.all("#options button"):
            page.click("#options button")
    assert Playthrough.start(pymcts.make_game("chess")).after_all(page.moves).mover is None


def test_what_render_adds_to_a_grid_is_shown(page, served, tmp_path):
    (tmp_path / "walls.py").write_text(
        (EXAMPLES / "hex.py").read_text()
        + "\n\nclass Walls(Hex):\n    def render(self, state):\n"
        + "        return super().render(state) + '\\n<b>3 walls</b>'\n"
    )
    page.open(served(f"{tmp_path}/walls.py:Walls", "random"))
    assert page.text("#board pre") == "<b>3 walls</b>"


def test_a_users_pieces_go_by_their_own_letters(page, served):
    page.open(served(f"{EXAMPLES}/hex.py", "random"))
    assert page.text("#status") == "Seat 0 (X) to move"
    page.make_a_move()
    assert [page.text(f".cell.seat{seat}") for seat in (0, 1)] == ["X", "O"]


def test_a_game_of_hidden_cards_is_played_to_its_end(page, served):
    page.open(served(EXAMPLES / "whist.py", "uct:50"))
    page.choose("#seat", "Seat 2")
    page.click("#hint")
    assert len(page.all("#lines tr")) == len(page.all("#options button"))
    page.click("#options button")
    before = page.text("#information")
    page.driver.refresh()
    page.settle()
    assert page.text("#information") == before
    for _ in range(4):
        page.click("#options button")
    assert page.text("#status").startswith("Game over: you get")
    assert page.text("#information").count(":") == 21
