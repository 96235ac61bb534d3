"""A whole training loop of one's own: pymcts plays the games, and plain torch learns from them."""

import copy
import random
from collections import deque

import numpy as np
import torch
import torch.nn.functional as F

import pymcts
from pymcts.arena import Player, play_match

ITERATIONS, GAMES, STEPS, BATCH = 20, 128, 20, 256
FIELDS = "observations", "legal", "policies", "values"

torch.set_num_threads(1)  # More would only slow a net this small.
torch.manual_seed(0)
random.seed(0)
game = pymcts.make_game("connect4")
model = pymcts.nn.make_model(game, blocks=1, channels=32, policy_head="columns")
untrained = Player("untrained", copy.deepcopy(model), pymcts.SearchConfig(32))
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
search = pymcts.SearchConfig(16, rule=pymcts.Gumbel())
openings = [game.next_state(game.initial_state(), column) for column in range(7)]
window: deque[tuple[np.ndarray, ...]] = deque(maxlen=20_000)

for iteration in range(ITERATIONS):
    # The search runs the weights as they are now, in eval mode.
    for episode in pymcts.self_play(
        game, model, search, games=GAMES, starts=openings, seed=iteration
    ):
        window.extend(zip(*(getattr(episode, field) for field in FIELDS), strict=True))

    for _ in range(STEPS):
        columns = zip(*random.choices(window, k=BATCH), strict=True)
        observations, legal, policies, returns = (torch.tensor(np.stack(c)) for c in columns)
        logits, values = model(observations)
        policy_loss = F.cross_entropy(logits.masked_fill(~legal, -1e9), policies)
        value_loss = F.mse_loss(values.squeeze(1), returns)
        optimizer.zero_grad()
        (policy_loss + value_loss).backward()
        optimizer.step()
    print(f"iteration {iteration + 1}: policy {policy_loss:.3f}, value {value_loss:.3f}")

trained = Player("trained", model, pymcts.SearchConfig(32))
print(play_match(game, trained, untrained, games=100, seed=0))
