"""The audit passes the real engine, and catches each fault planted in what it is shown."""

import dataclasses

import numpy as np
import pytest
from toys import Dice, ExtraTurns, ThreeWay, Treasure

import pymcts
from pymcts import AuditError, PlayConfig, SearchConfig, _core
from pymcts.search import jobs
from pymcts.search.audit import BatchAudit, Event
from pymcts.search.play import audit_trial


def evaluate(observations):
    flat = observations.reshape(len(observations), -1)
    return flat[:, :7] * 0, np.sin(flat @ np.arange(1, flat.shape[1] + 1) ** 1.5)


def play(evaluator=evaluate, leaves=2, games=6, **options):
    game, config = pymcts.make_game("connect4"), SearchConfig(simulations=8, leaves=leaves)
    options = {"batch_size": 4, "audit": True, "seed": 0} | options
    return pymcts.self_play(game, evaluator, config, games=games, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"leaves": 1, "batch_size": 1},
        {"leaves": 4, "batch_size": 64, "threads": 2},
        {"pipeline": True, "threads": 2},
        {"pipeline": True, "games": 1, "leaves": 8},
        {"play": PlayConfig(max_moves=9, fast_fraction=0.5, fast_simulations=2)},
        {"evaluator": pymcts.Rollout()},
    ],
)
def test_the_engine_passes_and_plays_the_same_games(options):
    audited, plain = play(**options), play(**options, audit=False)
    assert [episode.actions for episode in audited] == [episode.actions for episode in plain]


@pytest.mark.parametrize("game", [Dice, ExtraTurns, ThreeWay, Treasure])
def test_every_kind_of_game_passes_the_trial(game):
    assert min(audit_trial(game())) > 0


def tamper(monkeypatch, kind, change, skip=20):
    """Replaces one event of this kind in the engine's log by the list `change(event)`."""
    seen = iter(range(10**9))

    class Misled(BatchAudit):
        def taken(self, events, observations):
            shown = []
            for event in map(Event._make, events):
                shown += change(event) if event.kind == kind and next(seen) == skip else [event]
            super().taken(shown, observations)

    monkeypatch.setattr(jobs, "BatchAudit", Misled)


@pytest.mark.parametrize(
    ("complaint", "kind", "change"),
    [
        ("is asked twice", "asked", lambda e: [e, e]),
        ("no leaf asked for row|lost before", "asked", lambda e: []),
        ("lost before it reached a batch", "asked", lambda e: [e._replace(leaf=e.leaf + 1)]),
        ("not its position", "asked", lambda e: [e._replace(row=e.row ^ 1)]),
        ("belongs to another game", "asked", lambda e: [e._replace(slot=1 - e.slot)]),
        ("not consecutive", "asked", lambda e: [e._replace(ply=e.ply + 1)]),
        ("do not restart", "asked", lambda e: [e._replace(game=99, ply=3)]),
        (r"played, and leaf \d+ was lost", "answered", lambda e: []),
        ("was not waiting for", "answered", lambda e: [e, e]),
        ("not consecutive", "moved", lambda e: [e, e]),
        ("records the moves .* but played", "moved", lambda e: [e._replace(action=e.action ^ 1)]),
    ],
)
def test_a_fault_in_the_log_is_caught(monkeypatch, complaint, kind, change):
    tamper(monkeypatch, kind, change)
    with pytest.raises(AuditError, match=complaint):
        play()


@pytest.mark.parametrize(
    ("complaint", "method"), [("got another's reply", "give"), ("not its position", "take")]
)
def test_rows_that_swap_on_the_way_are_caught(monkeypatch, complaint, method):
    class Swapping(_core.Scheduler):
        def take(self):
            batch = super().take()
            return batch[::-1].copy() if method == "take" and batch is not None else batch

        def give_logits(self, logits, values, lent):
            super().give_logits(logits, values[::-1].copy() if method == "give" else values, lent)

    monkeypatch.setattr(_core, "Scheduler", Swapping)
    assert len(play(audit=False)) == 6
    with pytest.raises(AuditError, match=complaint):
        play()


@pytest.mark.parametrize(
    ("complaint", "change"),
    [
        ("do not lead to the sample", lambda e: {"observations": e.observations[::-1]}),
        ("do not lead to the recorded end", lambda e: {"truncated": True}),
    ],
)
def test_a_record_that_the_moves_do_not_reproduce_is_caught(monkeypatch, complaint, change):
    class Misled(BatchAudit):
        def finished(self, episode, start):
            super().finished(dataclasses.replace(episode, **change(episode)), start)

    monkeypatch.setattr(jobs, "BatchAudit", Misled)
    with pytest.raises(AuditError, match=complaint):
        play()


def test_the_audit_keeps_only_the_games_in_progress(monkeypatch):
    held = []

    class Watched(BatchAudit):
        def finished(self, episode, start):
            super().finished(episode, start)
            pending = sum(len(log.pending) for log in self._logs.values())
            held.append(len(self._logs) + len(self._games) + pending)

    monkeypatch.setattr(jobs, "BatchAudit", Watched)
    play(games=40)
    assert max(held) <= 2 + 2 + 4
    assert held[-1] == 2  # the slots
