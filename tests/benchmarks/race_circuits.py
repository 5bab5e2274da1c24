"""`find_circuit` against Sobotka et al.'s procedure, on the shipped Memory agent."""

import numpy as np
import torch
from racing import row, timed
from torch.nn import functional as F

import rlinterp

PENALTIES, CHECK_EVERY, PATIENCE = (1e-5, 2e-5, 4e-6), 50, 3


def fixed_penalty(agent, shown, penalty):
    """Yields a mask every few steps of straight-through cloning with an L1 penalty."""
    net, weights = agent.net, agent.parameters()
    unread = ("decoder", "critic", "reward", "continuation")
    logits = {
        name: torch.full_like(weight, 2.0, requires_grad=True)
        for name, weight in weights.items()
        if not name.startswith(unread)
    }
    adam, rng = torch.optim.Adam(logits.values(), 0.1, fused=True), np.random.default_rng(0)
    while True:
        for _ in range(CHECK_EVERY):
            chosen = rng.choice(len(shown), 16)
            lengths = shown.lengths[chosen].clip(max=32)
            data, target = shown.sequences(chosen, lengths), shown.rows_of(chosen, lengths)
            soft = {name: logit.sigmoid() for name, logit in logits.items()}
            masked = {
                n: weights[n] * (((s > 0.5).float() - s).detach() + s) for n, s in soft.items()
            }
            state, action, policies = net.initial_state(16), torch.zeros(16, 3), []
            for images, taken in zip(data.observations, data.actions, strict=True):
                inputs = (torch.from_numpy(images), state, action)
                policy, state = torch.func.functional_call(net, masked, inputs)
                action, policies = (
                    F.one_hot(torch.from_numpy(taken), 3).float(),
                    [*policies, policy],
                )
            wanted = torch.from_numpy(shown.policy[target]).softmax(1)
            loss = F.cross_entropy(data.unpadded(torch.stack(policies)), wanted)
            adam.zero_grad()
            (loss + penalty * sum(s.sum() for s in soft.values())).backward(
                inputs=[*logits.values()]
            )
            adam.step()
        gates = {name: logits.get(name, torch.zeros_like(w)) > 0 for name, w in weights.items()}
        yield rlinterp.Mask("weights", gates)


def circuit_search(scale):
    """Ours, with its checks and controls, sets the bar. The peer's checks are not timed.

    A peer that is not there after a few times as long is stopped, so the ratio is then a floor.
    """
    agent = rlinterp.load("minigrid-dreamerv3", device="cpu")
    found, ours = timed(rlinterp.find_circuit, agent, controls="basic", steps=round(600 * scale))
    size, success = found.mask.kept, found.row().success
    shown, best, tried = rlinterp.collect(agent, 300, sites=[]), PATIENCE * ours, []
    for penalty in PENALTIES:
        search, spent, reached = fixed_penalty(agent, shown, penalty), 0, False
        while spent < best and not reached:
            mask, seconds = timed(next, search)
            spent += seconds
            played = rlinterp.collect(mask.apply(agent), 100, sites=[], seed=5, max_steps=40)
            reached = mask.kept <= size and played.successes.mean() >= success - 0.02
        best = min(best, spent)
        ending = {"kept": mask.kept, "success": played.successes.mean(), "reached": bool(reached)}
        tried.append({"penalty": penalty, "seconds": spent, **ending})
    details = {"kept": size, "success": success, "peer_runs": tried}
    return [row("circuit_search", ours, best, "a fixed L1 penalty", **details)]
