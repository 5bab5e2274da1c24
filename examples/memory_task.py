"""The memory task that the library examples train on, and the concept that they probe for."""

import gymnasium as gym
import numpy as np


class MemoryTask(gym.Env):
    """Shows left or right on the first step, and pays for that choice on the fifth."""

    observation_space = gym.spaces.Box(-1, 1, (3,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.t = int(self.np_random.integers(2)), 0
        return self.observe(), {}

    def observe(self):
        shown = 2 * self.side - 1 if self.t == 0 else 0
        return np.array([shown, self.t == 4, self.np_random.uniform(-0.3, 0.3)], np.float32)

    def step(self, action):
        self.t += 1
        reward = 0.0 if self.t < 5 else 1.0 if action == self.side else -1.0
        return self.observe(), reward, self.t == 5, False, {}


gym.register("MemoryTask-v0", MemoryTask)


def side(env):
    """The side to remember, once it is no longer on screen."""
    return env.unwrapped.side if env.unwrapped.t > 0 else None


def reinforce(parameters, step, start, updates=40, width=32):
    """REINFORCE. ``step(obs, state)`` returns a Categorical and the next state."""
    import torch

    envs = gym.make_vec("MemoryTask-v0", width)
    adam = torch.optim.Adam(parameters, 0.02)
    for update in range(updates):
        (obs, _), state = envs.reset(seed=update * width), start(width)
        for _ in range(5):
            policy, state = step(torch.tensor(obs), state)
            action = policy.sample()
            obs, reward, *_ = envs.step(action.numpy())
        adam.zero_grad()
        (-policy.log_prob(action) * torch.tensor(reward - reward.mean())).mean().backward()
        adam.step()
