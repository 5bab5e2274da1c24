"""One small result of every kind, from hand-wired agents, and a tiny run of every trainer."""

from functools import cache, partial

import gymnasium as gym
import numpy as np
import torch

import known
import rlinterp
from known import cue, uses_cue
from rlinterp.envs.batches import EachEnv
from rlinterp.zoo import training
from rlinterp.zoo.actors import ActorConfig
from rlinterp.zoo.dreamer import DreamerConfig
from rlinterp.zoo.dreamer_training import DreamerSettings, DreamerTrainer
from rlinterp.zoo.ppo import PPOSettings, PPOTask, PPOTrainer

HOSTILE = "=</script><b>$x_{$"
ENGINES = ["circuit", "patch", "edit", "dictionary", "matching", "tuning", "ahead", "evaluation"]
KINDS = ["verdict", "probe", "squares", "formation", "patching", "steering", "attribution"]
KINDS += ["sweep", "study", *ENGINES]


def place(env):
    return np.array([env.unwrapped.t, env.unwrapped.cue], float)


@cache
def engines():
    agent = known.planted_circuit()
    dictionary = rlinterp.train_sae(uses_cue(), latents=16, active=2, steps=60, episodes=60)
    return {
        "circuit": rlinterp.find_circuit(agent, steps=200, episodes=40, controls="basic"),
        "patch": rlinterp.minimal_patch(agent, cue, episodes=60),
        "edit": rlinterp.edit_weights(agent, cue, episodes=60, steps=100),
        "dictionary": dictionary,
        "matching": dictionary.match(rlinterp.concept(cue, name=HOSTILE)),
        "tuning": rlinterp.tuning(uses_cue(), place, episodes=20, shifts=3),
        "ahead": rlinterp.look_ahead(uses_cue(), place, site="state", episodes=20),
        "evaluation": rlinterp.evaluate(agent, 10),
    }


@cache
def results():
    agent, named = uses_cue(), rlinterp.concept(cue, name=HOSTILE, classes=[HOSTILE, "b"])
    verdict = rlinterp.investigate(agent, named, episodes=120)
    edit, found = verdict.patching.direction.add("b", steps=1), rlinterp.Findings()
    found.probe(HOSTILE, verdict.probe, ["observation"], published=0.9)
    return engines() | {
        "verdict": verdict,
        "probe": verdict.probe,
        "squares": rlinterp.probe(
            known.remembers_squares(), known.pattern, episodes=120, controls="basic"
        ),
        "formation": verdict.formation,
        "patching": verdict.patching,
        "steering": rlinterp.steer(agent, {HOSTILE: edit}, lambda e: e.actions[-1], episodes=30),
        "attribution": rlinterp.attribute(agent, rlinterp.collect(agent, 1)[0]),
        "sweep": rlinterp.sweep({1: agent}, named, episodes=120),
        "study": found.study(HOSTILE, rlinterp.collect(agent, 3)),
    }


def _pictured():
    space = gym.spaces.Box(0, 255, (2, 2, 1), np.uint8)
    return gym.wrappers.TransformObservation(
        known.CueEnv(), lambda x: (127 * x + 128).astype(np.uint8).reshape(space.shape), space
    )


def _batched(size):
    return EachEnv([_pictured() for _ in range(size)])


def train_ppo(folder, steps):
    settings = PPOSettings(steps=steps, width=4, unroll=4)
    task = PPOTask("tiny PPO", _batched, [ActorConfig((2, 2, 1), 2, hidden=2)])
    return training.train(folder, settings, partial(PPOTrainer, task, settings))


def train_dreamer(folder, steps, **code):
    settings = DreamerSettings(steps=steps, prefill=1, width=4, batch=2, length=3, horizon=2)
    config = DreamerConfig((2, 2, 1), 2, 2, 1, 2, 2, embedding=2, bins=3, **code)
    trainer = partial(DreamerTrainer, "tiny Dreamer", config, _batched, settings)
    return training.train(folder, settings, trainer)


def tiny_boards():
    from rlinterp.zoo.drc import DRC, DRCConfig
    from rlinterp.zoo.resnet import ResNet, ResNetConfig

    torch.manual_seed(0)
    return {
        "drc": DRC(DRCConfig((7, 8, 8), 5, layers=1, ticks=2, channels=2, hidden=2)),
        "resnet": ResNet(ResNetConfig((7, 8, 8), 5, blocks=1, channels=2, hidden=2)),
    }
