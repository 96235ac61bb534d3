"""Search alone over a small learned model: pymcts.compat.mctx, mctx and LightZero.

    python benchmarks/learned_search.py [--lightzero LIGHTZERO/bin/python]

All get the same weights, 50 simulations of MuZero's PUCT, and the cores that this process may use.
Each runs in a process of its own, and they take turns in short rounds. mctx needs the `peers`
extra and is compiled beforehand. LightZero 0.2.0 needs an environment of its own.
"""

import argparse
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import numpy as np

LATENT, ACTIONS, SIMULATIONS, DISCOUNT = 64, 4, 50, 0.997
ROOTS = 256, 1
ROUNDS, SECONDS = 7, 0.5


def weights(array):
    rng = np.random.RandomState(0)
    shapes = (LATENT, LATENT), (ACTIONS, LATENT), (LATENT, LATENT), (LATENT, ACTIONS + 2)
    return [array(np.float32(rng.normal(size=shape) / shape[0] ** 0.5)) for shape in shapes]


def step(tanh, parameters, latents, actions):
    """The next latent states, and the logits, value and reward."""
    first, by_action, second, heads = parameters
    latents = tanh(tanh(latents @ first + by_action[actions]) @ second)
    outputs = latents @ heads
    return latents, outputs[:, 2:], outputs[:, 0], outputs[:, 1]


def root_arrays(roots: int):
    rng = np.random.RandomState(1)
    return [np.float32(rng.normal(size=(roots, *shape))) for shape in ([ACTIONS], [], [LATENT])]


def as_mctx(library, array, tanh, roots: int):
    discount = array(np.full(roots, DISCOUNT, np.float32))

    def recurrent_fn(parameters, key, actions, latents):
        latents, logits, value, reward = step(tanh, parameters, latents, actions)
        output = {"reward": reward, "discount": discount, "prior_logits": logits, "value": value}
        return library.RecurrentFnOutput(**output), latents

    logits, value, latents = map(array, root_arrays(roots))
    root = library.RootFnOutput(prior_logits=logits, value=value, embedding=latents)
    policy = partial(library.muzero_policy, recurrent_fn=recurrent_fn, num_simulations=SIMULATIONS)
    return policy, weights(array), root


def pymcts_search(roots: int, threads: int):
    import torch

    from pymcts.compat import mctx

    torch.set_num_threads(threads)
    policy, parameters, root = as_mctx(mctx, torch.from_numpy, torch.tanh, roots)
    return lambda: policy(parameters, 0, root)


def pymcts_numpy_search(roots: int, threads: int):
    from pymcts.compat import mctx

    policy, parameters, root = as_mctx(mctx, np.asarray, np.tanh, roots)
    return lambda: policy(parameters, 0, root)


def mctx_search(roots: int, threads: int):
    import jax
    import mctx

    policy, parameters, root = as_mctx(mctx, jax.numpy.asarray, jax.numpy.tanh, roots)
    compiled, key = jax.jit(lambda *given: policy(*given).action_weights), jax.random.key(0)
    return lambda: compiled(parameters, key, root).block_until_ready()


def lightzero_search(roots: int, threads: int):
    import torch
    from easydict import EasyDict
    from lzero.mcts import MuZeroMCTSCtree

    torch.set_num_threads(threads)
    parameters = weights(torch.from_numpy)

    def recurrent_inference(latents, actions):
        latents, logits, value, reward = step(torch.tanh, parameters, latents, actions)
        return SimpleNamespace(
            latent_state=latents, policy_logits=logits, value=value, reward=reward
        )

    sizes = {"support_scale": 1, "categorical_distribution": False}
    settings = {"num_simulations": SIMULATIONS, "discount_factor": DISCOUNT, "model": sizes}
    tree = MuZeroMCTSCtree(EasyDict(settings, device="cpu", env_type="not_board_games"))
    tree.inverse_scalar_transform_handle = lambda values: values  # which the others do not pay for
    model = SimpleNamespace(eval=lambda: None, recurrent_inference=recurrent_inference)
    logits, _, latents = root_arrays(roots)

    def search():
        found = tree.roots(roots, [list(range(ACTIONS))] * roots)
        noise = np.random.dirichlet([0.3] * ACTIONS, roots).tolist()
        found.prepare(0.25, noise, [0.0] * roots, logits.tolist(), [-1] * roots)
        tree.search(found, model, latents, [-1] * roots)
        return found.get_distributions()

    return search


ENGINES = {
    "pymcts, torch": pymcts_search,
    "pymcts, NumPy": pymcts_numpy_search,
    "mctx": mctx_search,
    "LightZero": lightzero_search,
}


def serve(engine: str) -> None:
    """Answers each line, a number of roots, with its rate at its best number of threads."""
    searches = {}
    for line in sys.stdin:
        roots, rates = int(line), []
        for threads in (1, 2) if engine in ("pymcts, torch", "LightZero") else (1,):
            if engine != "mctx" or roots not in searches:
                searches[roots] = ENGINES[engine](roots, threads)
            searches[roots]()
            count, began = 0, time.perf_counter()
            while (seconds := time.perf_counter() - began) < SECONDS:
                searches[roots]()
                count += roots * SIMULATIONS
            rates.append(count / seconds)
        print("RATE", max(rates), flush=True)


def ask(process: subprocess.Popen, roots: int) -> float:
    print(roots, file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith("RATE"):
            return float(line.split()[1])
    sys.exit(f"{process.args[-1]} failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lightzero", metavar="PYTHON")
    parser.add_argument("--serve", choices=ENGINES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    pythons = dict.fromkeys(ENGINES, sys.executable) | {"LightZero": options.lightzero}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        engines = {
            name: stack.enter_context(
                subprocess.Popen([python, __file__, "--serve", name], **pipes)
            )
            for name, python in pythons.items()
            if python
        }
        for roots in ROOTS:
            # The first round, in which some are still starting, is dropped.
            _, *rounds = (
                {name: ask(each, roots) for name, each in engines.items()}
                for _ in range(ROUNDS + 1)
            )
            for name in engines:
                rate = statistics.median(each[name] for each in rounds)
                ratios = [
                    each[name] / max(each["mctx"], each.get("LightZero", 0)) for each in rounds
                ]
                spread = (
                    f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
                )
                print(
                    f"{roots:3} roots, {name:13} {rate:9,.0f} simulations/s, {spread} the best peer"
                )
    return None


if __name__ == "__main__":
    main()
