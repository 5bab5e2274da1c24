"""The planning paper's experiments. Peers get our network, environment and labelers."""

import copy
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
from nnsight import NNsight
from racing import interleaved, row, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from torch.nn import functional as F

import rlinterp
from rlinterp.probes.problem import MAX_SAMPLES
from rlinterp_sokoban import concepts
from rlinterp_sokoban.env import SokobanBatch, SokobanEnv
from rlinterp_sokoban.levels import Levels

CONCEPTS = (concepts.box_push_direction, concepts.agent_approach_direction)
CELLS = [f"state.{layer}.c" for layer in range(3)]


def loaded(count):
    """Levels are made beforehand, so that no one is timed on making them."""
    generated = Levels(None)
    levels = Levels(np.stack([generated.get(seed) for seed in range(count)]))
    agent = rlinterp.load("sokoban-drc", levels=levels.boards, device="cpu")
    rlinterp.collect(agent, 2)
    return agent, unpadded(agent.net), levels


def unpadded(net):
    """Ours fills small batches, to round alike at every size. A peer is spared that cost."""
    for module in (net := copy.deepcopy(net)).modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            module.__class__ = torch.nn.Conv2d if module.weight.ndim == 4 else torch.nn.Linear
    return net


def episode_of(steps, final):
    observations, actions, cells = map(np.stack, zip(*steps, strict=True))
    return SimpleNamespace(
        observations=observations, actions=actions, cells=cells, final_observation=final
    )


@torch.no_grad()
def one_at_a_time(net, levels, seed):
    env, state, steps, over = SokobanEnv(levels), net.initial_state(1), [], False
    observation, _ = env.reset(seed=seed)
    while not over:
        logits, _, state = net(torch.from_numpy(observation)[None], state)
        cells = torch.cat([layer.c for layer in state]).numpy()
        steps.append((observation, action := int(logits.argmax()), cells))
        observation, _, solved, timed_out, _ = env.step(action)
        over = solved or timed_out
    return episode_of(steps, observation)


@torch.no_grad()
def with_nnsight(net, levels, count, width=64):
    """A slot takes the next level as soon as it is free."""
    model, batch, slots = NNsight(net), SokobanBatch(levels, width), np.arange(width)
    state, steps, episodes, started = net.initial_state(width), [[] for _ in slots], [], width
    batch.reset(slots, slots)
    while len(slots):
        observations = batch.observe(slots)
        with model.trace(torch.from_numpy(observations), state):
            output = model.output.save()
        logits, _, state = output
        actions, cells = logits.argmax(1).numpy(), torch.stack([s.c for s in state], 1).numpy()
        _, solved, timed_out = batch.step(slots, actions)
        going = np.ones(len(slots), bool)
        for i, slot in enumerate(slots):
            steps[slot].append((observations[i], actions[i], cells[i]))
            if solved[i] or timed_out[i]:
                episodes.append(episode_of(steps[slot], batch.observe(slots[[i]])[0]))
                steps[slot], going[i], started = [], started < count, started + 1
                batch.reset(slots[[i]], np.array([started - 1]))
                for layer in state:
                    layer.h[i] = layer.c[i] = 0
        if not going.all():
            slots, state = slots[going], tuple(type(s)(s.h[going], s.c[going]) for s in state)
    return [episodes[i] for i in np.random.default_rng(0).permutation(count)]


def by_square(boards):
    return np.moveaxis(boards, 1, -1).reshape(-1, boards.shape[1])


def scikit_learn(rows, x, y):
    """On as many squares as ours trains on."""
    kept = np.random.default_rng(0).random(len(x)) < rows / y.size
    model = LogisticRegression(solver="newton-cholesky")
    model.fit(by_square(x[kept]).astype(float), y[kept].ravel())
    return lambda boards: model.predict(by_square(boards))


def adamw(x, y):
    x, y = torch.from_numpy(x).float(), torch.from_numpy(y).long()
    probe = torch.nn.Conv2d(x.shape[1], 5, 1, bias=False)
    optimizer = torch.optim.AdamW(probe.parameters(), 1e-3, weight_decay=1e-3, fused=True)
    for _ in range(10):
        for batch in torch.randperm(len(x)).split(16):
            optimizer.zero_grad()
            F.cross_entropy(probe(x[batch]), y[batch]).backward()
            optimizer.step()
    return lambda boards: probe(torch.from_numpy(boards).float()).argmax(1).numpy().ravel()


def peer_scores(episodes, fit):
    parts, scores = (episodes[: (cut := 3 * len(episodes) // 4)], episodes[cut:]), []

    def joined(column):
        return [np.concatenate([column(episode) for episode in part]) for part in parts]

    for concept in CONCEPTS:
        y, truth = (np.ma.getdata(own) for own in joined(concept.function))
        for layer in (0, 1, 2, None):
            x, test = joined(lambda e, k=layer: e.observations if k is None else e.cells[:, k])
            scores.append(f1_score(truth.ravel(), fit(x, y)(test), average="macro"))
    return np.round(scores, 3).tolist()


def our_scores(agent, count):
    """Also fits the time and shuffled controls, and resamples intervals. The peers do neither."""
    played, scores = rlinterp.collect(agent, count, sites=CELLS), []
    for concept in CONCEPTS:
        table = rlinterp.probe(played, concept, controls="basic").table
        scores += [*table[table.source == "agent"].score]
        scores.append(table[table.source == "observation"].score.iloc[0])
    return np.round(scores, 3).tolist()


def probes(scale):
    agent, net, levels = loaded(count := round(4000 * scale))
    fit = partial(scikit_learn, 0.6 * MAX_SAMPLES)
    peers = {
        "paper_probes": (
            "nnsight and scikit-learn",
            lambda: peer_scores(with_nnsight(net, levels, count), fit),
        ),
        "paper_protocol": (
            "one episode at a time, and AdamW",
            lambda: peer_scores([one_at_a_time(net, levels, s) for s in range(count)], adamw),
        ),
    }
    (_, batched), (_, serial) = peers.values()
    f1, seconds = interleaved(
        1, paper_probes=batched, ours=partial(our_scores, agent, count), paper_protocol=serial
    )
    return [
        row(name, seconds["ours"], seconds[name], peer, f1=f1["ours"], peer_f1=f1[name])
        for name, (peer, _) in peers.items()
    ]


def steering_sweep(scale):
    """An arrow on one square of each level, at every tick. Success is solving the level."""
    agent, net, levels = loaded(count := round(200 * scale))
    rng, doses, played = np.random.default_rng(0), (0.5, 1, 2, 4, 8), rlinterp.collect(agent, 40)
    floors = [np.argwhere(board == 1) for board in levels.boards]
    squares = [tuple(rng.choice(floor).tolist()) for floor in floors]
    arrows = [rlinterp.direction(played, CONCEPTS[1], sites=site).with_norm() for site in CELLS]

    def ours():
        edits = {a.site: [[a.add("up", squares=[square])] for square in squares] for a in arrows}
        result = rlinterp.steer(agent, edits, lambda e: e.terminated, doses=doses, episodes=count)
        return result.table[result.table.source != "none"].success.mean()

    def steered(seed, layer, vector):
        def add(module, inputs, cell):
            cell[0, :, *squares[seed]] += vector

        with net.layers[layer].c.register_forward_hook(add):
            return not one_at_a_time(net, levels, seed).final_observation[2].any()

    def peer():
        for seed in range(count):
            one_at_a_time(net, levels, seed)
        wins = []
        for layer, dose, seed in np.ndindex(3, len(doses), count):
            vectors = [arrows[layer].vectors[0, 1], F.normalize(torch.randn(32), dim=0)]
            # As in ours, a third of the levels only choose the setting, and need no control.
            own = [steered(seed, layer, doses[dose] * v) for v in vectors[: 1 + bool(seed % 3)]]
            wins += own * bool(seed % 3)
        return np.mean(wins)

    (success, our_time), (peer_success, peer_time) = timed(ours), timed(peer)
    quality = {"success": success, "peer_success": peer_success}
    return [row("steering_sweep", our_time, peer_time, "one episode at a time", **quality)]
