"""LightZero's MuZero on CartPole-v1, at its own settings, until it returns 475 or time runs out.

    LIGHTZERO/bin/python benchmarks/lightzero_cartpole.py [--minutes 30]

It needs an environment of its own, with lightzero 0.2.0. Its stock configuration is for
CartPole-v0, so only the environment and the return to stop at are changed.
"""

import argparse
import contextlib
import tempfile
import time


def main() -> None:
    from lzero.entry import train_muzero
    from lzero.worker import MuZeroEvaluator
    from zoo.classic_control.cartpole.config import cartpole_muzero_config as stock

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    stock.main_config.env.update(env_id="CartPole-v1", stop_value=475)
    evaluate, began = MuZeroEvaluator.eval, time.monotonic()

    def reported(self, save, updates, steps, *others, **named):
        has_reached, info = evaluate(self, save, updates, steps, *others, **named)
        minutes, returns = (time.monotonic() - began) / 60, info["eval_episode_return"]
        print(f"RESULT {minutes:.1f} min, {steps:,} steps: returns {returns}", flush=True)
        return has_reached or minutes > options.minutes, info

    MuZeroEvaluator.eval = reported
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        train_muzero([stock.main_config, stock.create_config], seed=options.seed)


if __name__ == "__main__":
    main()
