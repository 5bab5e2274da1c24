"""A memory task, and hand-wired agents for which every engine's answer is known."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import rlinterp


class CueEnv(gym.Env):
    """Shows a cue and a distractor at step ``shown``, and pays for the cue 4 to 7 steps later.

    The observation is (cue, distractor, noise, last step). ``secret`` is never shown.
    """

    observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, shown=0, noise=1.0):
        self.shown, self.noise = shown, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.distractor, self.secret = self.np_random.integers(2, size=3).tolist()
        self.t, self.last = 0, self.shown + int(self.np_random.integers(4, 8))
        return self.observe(), {}

    def observe(self):
        signs = [(2 * x - 1) * (self.t == self.shown) for x in (self.cue, self.distractor)]
        self.seen = self.noise * self.np_random.uniform(-1, 1)
        return np.array([*signs, self.seen, self.t == self.last], np.float32)

    def step(self, action):
        over = self.t == self.last
        won = bool(over and action == self.cue)
        self.t += 1
        return self.observe(), float(won), over, False, {"is_success": won}


def cue(env):
    return env.unwrapped.cue


def linear(weight):
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight.data = weight.clone()
    return layer


class Wired(nn.Module):
    """Unit 0 holds the cue, unit 1 the distractor, and the rest is junk, all turned by a rotation.

    The action follows unit ``reads``. With ``keeps=0`` the state only reflects the observation.
    """

    def __init__(self, reads, keeps=1.0, units=8, rotate=True):
        super().__init__()
        generator = torch.Generator().manual_seed(1)
        write, keep, read = torch.zeros(units, 4), torch.zeros(units, units), torch.zeros(2, units)
        write[0, 0] = write[1, 1] = keep[0, 0] = keep[1, 1] = 1
        write[2:, 2:] = 0.5 * torch.randn(units - 2, 2, generator=generator)
        keep[2:, 2:] = 0.4 * torch.randn(units - 2, units - 2, generator=generator) / units**0.5
        read[:, reads] = torch.tensor([-3.0, 3.0])
        turn = torch.linalg.qr(torch.randn(units, units, generator=generator))[0]
        turn = turn if rotate else torch.eye(units)
        #: The direction in which each unit lies.
        self.axes = turn.T.numpy()
        self.write, self.keep = linear(turn @ write), linear(keeps * turn @ keep @ turn.T)
        self.policy = linear(read @ turn.T)

    def initial_state(self, batch):
        return torch.zeros(batch, self.keep.in_features)

    def forward(self, obs, state):
        state = self.write(obs) + self.keep(state)
        return self.policy(state), state


def uses_cue(env=CueEnv, **options):
    return rlinterp.wrap(Wired(reads=0), env, **options)


def ignores_cue(env=CueEnv, **options):
    """Stores the cue, and acts on the distractor."""
    return rlinterp.wrap(Wired(reads=1), env, **options)


def reflects_observation(env=CueEnv, **options):
    return rlinterp.wrap(Wired(reads=0, keeps=0.0), env, **options)


#: The only weights that `planted_circuit` needs.
PLANTED = {"write.weight": [(0, 0)], "keep.weight": [(0, 0)], "policy.weight": [(0, 0), (1, 0)]}


def planted_circuit(env=CueEnv, **options):
    """Four weights solve the task. A thousand others are junk, which reaches the logits faintly."""
    net = Wired(reads=0, units=32, rotate=False)
    net.policy.weight.data[:, 1:] = 0.03 * torch.randn(
        2, 31, generator=torch.Generator().manual_seed(2)
    )
    return rlinterp.wrap(net, env, **options)


class Recurrent(nn.Module):
    """An ordinary untrained agent around any of torch's recurrent layers."""

    def __init__(self, core, inputs=4, outputs=2):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(inputs, core.input_size), nn.ReLU(inplace=True))
        self.core = core
        self.head = nn.Linear(getattr(core, "proj_size", 0) or core.hidden_size, outputs)

    def forward(self, obs, state=None):
        x = self.encoder(obs)
        if isinstance(self.core, nn.RNNCellBase):
            state = self.core(x, state)
            return self.head(state[0] if isinstance(state, tuple) else state), state
        time = int(self.core.batch_first)
        output, state = self.core(x.unsqueeze(time), state)
        return self.head(output.squeeze(time)), state


class SquaresEnv(gym.Env):
    """Flashes a 3x4 pattern on the first of five steps."""

    observation_space = gym.spaces.Box(-1, 1, (2, 3, 4), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pattern, self.t = self.np_random.integers(2, size=(3, 4)), 0
        return self.observe(), {}

    def observe(self):
        shown = (2 * self.pattern - 1) * (self.t == 0)
        return np.stack([shown, self.np_random.uniform(-1, 1, (3, 4))]).astype(np.float32)

    def step(self, action):
        self.t += 1
        return self.observe(), float(action == self.pattern[1, 2]), self.t == 5, False, {}


def pattern(env):
    return env.unwrapped.pattern if env.unwrapped.t else None


def remembers_squares(flat=False, shift=0):
    """Keeps the pattern, ``shift`` columns over, and acts on square (1, 2)."""

    def step(net, obs, state):
        state = net(state + obs.roll(shift, 3).reshape(state.shape))
        held = state.reshape(obs.shape)[:, 0, 1, 2 + shift]
        return torch.stack([-held, held], 1), state

    shape = (24,) if flat else (2, 3, 4)
    return rlinterp.wrap(
        nn.Identity(), SquaresEnv, step=step, initial_state=lambda _, n: torch.zeros(n, *shape)
    )


def assert_same_episodes(first, second, atol=1e-5):
    np.testing.assert_array_equal(first.lengths, second.lengths)
    np.testing.assert_allclose(first.actions, second.actions, atol=atol, rtol=0)
    np.testing.assert_allclose(first.policy, second.policy, atol=atol, rtol=0)
    for key, values in first.activations.items():
        np.testing.assert_allclose(values, second.activations[key], atol=atol, rtol=0)
