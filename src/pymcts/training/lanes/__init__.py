"""Where the trainer's games are played.

A *lane* is one scheduler with its own games, cache and copy of the weights. It plays a numbered
range of games, and waits for no other lane.

jobs.py       a lane, and its work: self-play and matches
pool.py       lanes on threads of this process
processes.py  lanes in local processes, which may share this one's accelerator
remote.py     what travels to a process or to Ray, and back
cluster.py    lanes on Ray, from the trainer's side; actor.py is a node's side
"""

from dataclasses import replace

from pymcts._support.optional import require
from pymcts.games.environment import is_single
from pymcts.games.native import NativeGame
from pymcts.nn.devices import allows_threads
from pymcts.training.config import WorkersConfig
from pymcts.training.lanes.jobs import Lane
from pymcts.training.lanes.pool import Lanes, OwnThread, Threads

_THREADS_PER_LANE = 4  # On an accelerator. More would mostly wait for each other at every batch.
_MOST_THREAD_LANES = 8  # Each takes the GIL several times a batch.
_MOST_STREAMS = 28  # A card has 32 streams, and the trainer's own matches need some.


def open_lanes(
    machine: Lane, config: WorkersConfig, has_latent_states: bool, ray: str | None = None
) -> Lanes:
    """`machine` has all the threads, to be shared out among the lanes."""
    if ray is not None:
        require("training on a cluster", "ray")
        from pymcts.training.lanes.cluster import RayLanes

        return RayLanes(ray, machine, config)
    ahead, cores = int(config.overlap), machine.threads
    # How many iterations play at once. Up to `ahead + 1` have been started. On the CPU each has its
    # own lanes, whose cores go to the learner when their games end. With an accelerator the learner
    # needs no cores, so one iteration waits in the queue, to keep those lanes busy.
    at_once = max(ahead, 1) if machine.accelerated else ahead + 1
    takes_turns = cores == 1 or not allows_threads(machine.device)
    if (count := process_count(machine, config, has_latent_states)) > 1:
        from pymcts.training.lanes.processes import Processes

        return Processes(machine, count, 1 if takes_turns else at_once, takes_turns)
    if takes_turns or not isinstance(machine.game, NativeGame) or has_latent_states:
        return OwnThread(machine)
    count = cores
    if machine.accelerated:
        count = min(max(ahead, cores // _THREADS_PER_LANE, 1), _MOST_THREAD_LANES)
    return Threads(
        [replace(machine, threads=max(cores // count, 1)) for _ in range(count)], at_once
    )


def process_count(machine: Lane, config: WorkersConfig, has_latent_states: bool) -> int:
    """Self-play that holds the GIL gets a process for each thread, by default."""
    if is_single(machine.game) or (has_latent_states and machine.accelerated):
        return 1
    if isinstance(machine.game, NativeGame) and not has_latent_states:
        return config.processes or 1
    most = _MOST_STREAMS if machine.accelerated else machine.threads
    return config.processes or min(machine.threads, most)
