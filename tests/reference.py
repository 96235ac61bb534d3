"""A plain, sequential search that says what the engine should compute. No chance, no solver."""

import math

import numpy as np

import pymcts


class Node:
    def __init__(self, game, evaluate, state):
        self.state = state
        self.over = game.is_terminal(state)
        self.reward = np.zeros(game.num_players)
        if self.over or game.step_rewards:
            self.reward += game.rewards(state)
        self.returns = np.zeros(game.num_players)  # the first estimate, from here on
        self.children = {}  # by action, in the order tried
        self.visits = 0
        self.own_sum = 0.0  # for the mover here
        self.parent_sum = 0.0  # for the mover above, this node's reward included
        if self.over:
            return
        self.player = game.player(state)
        logits, values = evaluate(np.asarray(game.observe(state), np.float32)[None])
        legal = list(game.legal_actions(state))
        weights = np.exp(np.float64(logits[0][legal]) - logits[0][legal].max())
        self.priors = dict(zip(legal, weights / weights.sum(), strict=True))
        values = np.float64(values[0]).ravel()
        if len(values) < game.num_players:
            values = np.array([values[0], -values[0]])
        self.returns = np.roll(values, self.player)


def choose(game, rule, node, root_returns):
    mean = node.own_sum / node.visits
    q = {action: child.parent_sum / child.visits for action, child in node.children.items()}
    low, high = game.value_range or (min([mean, *q.values()]), max([mean, *q.values()]))
    seen = 0 if game.value_range else np.ptp(root_returns, axis=0)[node.player]
    width = max(high - low, seen)

    def scaled(value):
        return (2 * value - low - high) / width if width else 0

    def puct(action):
        explore = rule.c * node.priors[action] * math.sqrt(node.visits)
        if action in q:
            return scaled(q[action]) + explore / (1 + node.children[action].visits)
        return scaled(mean) - rule.fpu * math.sqrt(sum(node.priors[a] for a in q)) + explore

    def uct(action):
        bonus = math.sqrt(math.log(node.visits) / node.children[action].visits)
        return scaled(q[action]) + rule.c * bonus

    untried = [action for action in node.priors if action not in q]
    if isinstance(rule, pymcts.UCT):
        return max(untried, key=node.priors.get) if untried else max(q, key=uct)
    return max([*q, *untried], key=puct)


def search(game, evaluate, state, simulations, rule=None):
    """The visits of each action, after `simulations` visits below the root."""
    rule = rule or pymcts.PUCT()
    root = Node(game, evaluate, state)
    root.visits, root.own_sum = 1, root.returns[root.player]
    root_returns = [root.returns]
    for _ in range(simulations):
        path = [root]
        while path[-1].visits and not path[-1].over:
            node = path[-1]
            action = choose(game, rule, node, root_returns)
            if action not in node.children:
                node.children[action] = Node(game, evaluate, game.next_state(node.state, action))
            path.append(node.children[action])
        returns = path[-1].returns
        for parent, node in zip([*path[-2::-1], None], path[::-1], strict=True):
            node.visits += 1
            if not node.over:
                node.own_sum += returns[node.player]
            if parent:
                returns = node.reward + game.discount * returns
                node.parent_sum += returns[parent.player]
        root_returns.append(returns)
    visits = np.zeros(game.num_actions, int)
    for action, child in root.children.items():
        visits[action] = child.visits
    return visits
