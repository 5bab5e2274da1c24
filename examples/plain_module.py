"""Your own module: forward(obs, state) returns logits and the next state."""

import torch
from memory_task import reinforce, side
from torch import nn
from torch.distributions import Categorical

import rlinterp


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.GRUCell(3, 16), nn.Linear(16, 2)

    def forward(self, obs, state=None):
        state = self.memory(obs, state)
        return self.head(state), state


def act(obs, state):
    logits, state = model(obs, state)
    return Categorical(logits=logits), state


torch.manual_seed(0)
model = Net()
reinforce(model.parameters(), act, lambda batch: None)

agent = rlinterp.wrap(model, "MemoryTask-v0")
result = rlinterp.investigate(agent, side)
print(result)
