"""How often the probe is wrong when the truth is known: ``python tests/benchmarks/calibration.py``.

False positives: a random GRU is probed for something that it never saw. Coverage: a noisy memory is
probed, and the interval is held against that same probe's score on 10,000 fresh episodes.
"""

import argparse
import sys
import warnings
from pathlib import Path

import torch
from sklearn.metrics import f1_score, r2_score
from torch import nn

import rlinterp

sys.path.insert(0, str(Path(__file__).parents[1]))
from known import CueEnv, Recurrent, Wired, cue


class Hidden(CueEnv):
    def reset(self, *, seed=None, options=None):
        first = super().reset(seed=seed)
        self.rare = int(self.np_random.choice(3, p=[0.7, 0.2, 0.1]))
        self.drift = self.np_random.normal(size=9).cumsum()
        return first


UNKNOWABLE = {
    "a coin": lambda env: env.secret,
    "three uneven classes": lambda env: env.rare,
    "a random walk": lambda env: env.drift[env.t],
}
KNOWABLE = {"macro F1": cue, "R2": rlinterp.concept(cue, kind="numbers")}


def false_positives(concept, episodes, runs):
    found = 0
    for seed in range(runs):
        torch.manual_seed(seed)
        agent = rlinterp.wrap(Recurrent(nn.GRUCell(8, 16)), Hidden)
        found += rlinterp.probe(
            agent, concept, episodes=episodes, seed=seed, controls="basic"
        ).represented
    return found / runs


def coverage(concept, episodes, runs):
    net = Wired(reads=0, units=3, rotate=False)
    net.write.weight.data[0, 2], net.write.weight.data[2] = 1.0, 0  # noise piles up on the cue
    agent, covered = rlinterp.wrap(net, CueEnv), 0
    fresh = rlinterp.collect(agent, 10_000, concepts=[concept], seed=runs)
    truth = fresh.labels["cue"]
    for seed in range(runs):
        result = rlinterp.probe(agent, concept, episodes=episodes, seed=seed, controls="basic")
        guess = result.decoders["state"](fresh["state"])
        score = (
            f1_score(truth.values, guess, average="macro")
            if truth.classes
            else r2_score(truth.values, guess)
        )
        row = result.table[result.table.source == "agent"].iloc[0]
        covered += row.low <= score <= row.high
    return covered / runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, sound = parser.parse_args().runs, True
    warnings.filterwarnings("ignore", "Only .* distinct episodes")
    for episodes in (40, 200):
        for name, concept in UNKNOWABLE.items():
            rate = false_positives(concept, episodes, runs)
            print(
                f"{episodes} episodes, {name}: represented in {rate:.1%} of {runs} runs", flush=True
            )
            sound &= rate <= 0.05
        for name, concept in KNOWABLE.items():
            rate = coverage(concept, episodes, runs)
            print(f"{episodes} episodes, {name}: covered in {rate:.1%} of {runs} runs", flush=True)
            sound &= rate >= 0.9
    sys.exit(not sound)


if __name__ == "__main__":
    main()
