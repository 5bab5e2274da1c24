"""A torch-ac model, trained by torch-ac's own PPO."""

import gymnasium as gym
import torch
import torch_ac
from memory_task import side
from torch import nn
from torch.distributions import Categorical

import rlinterp


class Model(nn.Module, torch_ac.RecurrentACModel):
    semi_memory_size = 16
    memory_size = 32

    def __init__(self):
        nn.Module.__init__(self)
        self.memory_rnn = nn.LSTMCell(3, 16)
        self.actor, self.critic = nn.Linear(16, 2), nn.Linear(16, 1)

    def forward(self, obs, memory):
        h, c = self.memory_rnn(obs, (memory[:, :16], memory[:, 16:]))
        return Categorical(logits=self.actor(h)), self.critic(h)[:, 0], torch.cat([h, c], 1)


torch.manual_seed(0)
model, env = Model(), gym.make("MemoryTask-v0")
env.reset(seed=0)
ppo = torch_ac.PPOAlgo([env], model, num_frames_per_proc=200, lr=0.01, recurrence=5, batch_size=100)
for _ in range(15):
    ppo.update_parameters(ppo.collect_experiences()[0])

agent = rlinterp.wrap(model, "MemoryTask-v0")
result = rlinterp.probe(agent, side)
print(result)
