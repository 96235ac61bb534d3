"""Compares pymcts.compat.mctx with the real mctx, without noise. Needs the `peers` extra.

    python benchmarks/mctx_counts.py [--roots 1000] [--record tests/compat/data/mctx.json]

The model is a table, so that both sides get exactly the same numbers from it.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

STATES, ACTIONS, SIMULATIONS = 997, 7, 40

# Each has its policy's options, and perhaps a Q transform with its own.
CASES = {
    "muzero": {},
    "muzero, masked": {"masked": True, "pb_c_init": 2.0, "pb_c_base": 50},
    "muzero, shallow": {"max_depth": 2},
    "muzero, min-max": {"transform": ("by_min_max", {"min_value": -3, "max_value": 3})},
    "gumbel": {},
    "gumbel, masked": {"masked": True, "max_num_considered_actions": 4},
    "gumbel, shallow": {"max_depth": 3, "max_num_considered_actions": 3},
    "gumbel, siblings": {"transform": ("by_parent_and_siblings", {})},
    "gumbel, plain values": {
        "transform": (
            "completed_by_mix_value",
            {"rescale_values": False, "use_mixed_value": False, "value_scale": 0.05},
        )
    },
}


class Problem:
    """`library` is either mctx, and `array` makes its kind of array from NumPy's."""

    def __init__(self, library, array, roots: int = 8) -> None:
        rng = np.random.RandomState(0)  # whose numbers never change
        floats = {
            "logits": rng.normal(size=(STATES, ACTIONS)),
            "value": rng.normal(size=STATES),
            "reward": rng.normal(size=STATES) / 2,
            "discount": rng.choice([0.9, 1, -1, 0], STATES, p=[0.4, 0.2, 0.3, 0.1]),
        }
        self._tables = {name: array(np.float32(table)) for name, table in floats.items()}
        self._next = array(rng.randint(STATES, size=(STATES, ACTIONS)))
        self._invalid = array(
            np.float32(rng.rand(roots, ACTIONS) < 0.4) * np.float32(np.arange(ACTIONS) != 3)
        )
        self._library, self._roots, self.calls = library, array(np.arange(roots) % STATES), 0

    def search(self, case: str, **given):
        library, options = self._library, CASES[case] | given
        if options.pop("masked", False):
            options["invalid_actions"] = self._invalid
        if transform := options.pop("transform", None):
            options["qtransform"] = partial(
                getattr(library, f"qtransform_{transform[0]}"), **transform[1]
            )
        policy = partial(library.muzero_policy, dirichlet_fraction=0.0)
        if case.startswith("gumbel"):
            policy = partial(library.gumbel_muzero_policy, gumbel_scale=0.0)
        logits, value = (self._tables[name][self._roots] for name in ("logits", "value"))
        root = library.RootFnOutput(prior_logits=logits, value=value, embedding=self._roots)
        return policy(
            params=None, root=root, recurrent_fn=self._step, num_simulations=SIMULATIONS, **options
        )

    def _step(self, params, rng_key, action, embedding):
        self.calls += 1
        state = self._next[embedding, action]
        found = {name: table[state] for name, table in self._tables.items()}
        return self._library.RecurrentFnOutput(prior_logits=found.pop("logits"), **found), state


def main() -> None:
    import jax
    import mctx as original

    from pymcts.compat import mctx

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--roots", type=int, default=STATES)
    parser.add_argument("--record", type=Path, help="keep mctx's results for eight roots there")
    options = parser.parse_args()
    roots, recorded = 8 if options.record else options.roots, {}
    for case in CASES:
        theirs = Problem(original, jax.numpy.asarray, roots).search(case, rng_key=jax.random.key(0))
        ours = Problem(mctx, np.asarray, roots).search(case, rng_key=0).search_tree.summary()
        tree = theirs.search_tree
        summary = tree.summary()
        equal = (np.asarray(summary.visit_counts) == ours.visit_counts).all(1).sum()
        print(f"{case}: equal visit counts at {equal} of {roots} roots")
        completed = jax.vmap(original.qtransform_completed_by_mix_value, (0, None))(tree, 0)
        arrays = {name: summary[name] for name in ("visit_counts", "value", "qvalues")}
        arrays |= {
            "action": theirs.action,
            "action_weights": theirs.action_weights,
            "completed": completed,
        }
        recorded[case] = {name: np.float64(each).round(5).tolist() for name, each in arrays.items()}
    if options.record:
        lines = (f"{json.dumps(case)}: {json.dumps(each)}" for case, each in recorded.items())
        options.record.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
