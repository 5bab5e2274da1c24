"""The cost of one step: of a hooked network, and of the game."""

from functools import partial

import numpy as np
import torch
from nnsight import NNsight
from racing import interleaved, lowest, row

import rlinterp
from rlinterp_sokoban.env import SokobanBatch
from rlinterp_sokoban.levels import Levels


def hook_overhead(scale):
    agent, rows = rlinterp.load("sokoban-drc", device="cpu"), []
    net, traced = agent.net, NNsight(rlinterp.load("sokoban-drc", device="cpu").net)
    seen = rlinterp.collect(agent, 64, sites=[]).sequences().observations[:40]

    @torch.no_grad()
    def bare(observations):
        state = net.initial_state(observations.shape[1])
        for observation in observations:
            *_, state = net(observation, state)

    @torch.no_grad()
    def nnsight(observations):
        states = [net.initial_state(observations.shape[1])]
        for observation in observations:
            with traced.trace(observation, states[-1]):
                output = traced.output.save()
            states.append(output[2])

    for batch in (1, 64):
        inputs = torch.from_numpy(seen[:, :batch].copy())
        _, seconds = interleaved(
            max(round((45 if batch == 1 else 9) * scale), 3),
            ours=partial(agent.run_with_cache, inputs, "state*"),
            bare=partial(bare, inputs),
            nnsight=partial(nnsight, inputs),
        )
        details = {"batch": batch, "nnsight_ratio": seconds["bare"] / seconds["nnsight"]}
        rows.append(row("hook_overhead", seconds["ours"], seconds["bare"], "no hooks", **details))
    return [lowest(rows)]


def ours(actions):
    generated, slots = Levels(None), np.arange(actions.shape[1])
    batch = SokobanBatch(Levels(np.stack([generated.get(s) for s in range(100)])), len(slots))
    batch.reset(slots, slots)

    def run():
        for action in actions:
            _, solved, timed_out = batch.step(slots, action + 1)
            if len(over := slots[solved | timed_out]):
                batch.reset(over, over)
            batch.observe(slots)

    return run


def jumanji(actions):
    """Compiled and vectorised, and spared its resets. Its toy levels need no download."""
    import jax
    from jumanji.environments import Sokoban
    from jumanji.environments.routing.sokoban.generator import ToyGenerator

    env, actions = Sokoban(generator=ToyGenerator()), list(jax.numpy.asarray(actions))
    start, _ = jax.vmap(env.reset)(jax.random.split(jax.random.PRNGKey(0), len(actions[0])))
    step = jax.jit(jax.vmap(env.step))

    def run():
        state = start
        for action in actions:
            state, timestep = step(state, action)
            np.asarray(timestep.observation.grid)

    return run


def gym_sokoban(actions):
    """Giving its board of codes in place of a picture, and spared its resets."""
    from gym_sokoban.envs import SokobanEnv

    env = SokobanEnv()
    env.render = lambda mode: env.room_state.copy()
    return lambda: [env.step(1 + action) for action in actions.ravel().tolist()]


def sokoban_env(scale):
    """Seconds for a million steps, each contender at its best batch size."""
    rng, runs, steps = np.random.default_rng(0), {}, {}
    for make, batches in ((ours, (256, 4096)), (jumanji, (256, 4096)), (gym_sokoban, (50,))):
        for batch in batches:
            actions = rng.integers(4, size=(max(round(240 * scale), 2), batch))
            name = f"{make.__name__} {batch}"
            runs[name], steps[name] = make(actions), actions.size
            runs[name]()
    seconds = {name: 1e6 * s / steps[name] for name, s in interleaved(5, **runs)[1].items()}
    own = min(s for name, s in seconds.items() if name.startswith("ours"))
    peer = min((name for name in seconds if not name.startswith("ours")), key=seconds.get)
    return [row("sokoban_env", own, seconds[peer], peer.split()[0], seconds=seconds)]
