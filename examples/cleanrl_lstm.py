"""An agent in the style of CleanRL's recurrent PPO, which has no forward method."""

import torch
from memory_task import reinforce, side
from torch import nn
from torch.distributions import Categorical

import rlinterp


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(3, 16), nn.Tanh())
        self.lstm = nn.LSTM(16, 16)
        self.actor, self.critic = nn.Linear(16, 2), nn.Linear(16, 1)

    def get_states(self, x, lstm_state, done):
        envs, outputs = lstm_state[0].shape[1], []
        for features, ended in zip(
            self.network(x).view(-1, envs, 16), done.view(-1, envs), strict=True
        ):
            carried = [part * (1 - ended).view(1, -1, 1) for part in lstm_state]
            output, lstm_state = self.lstm(features[None], tuple(carried))
            outputs.append(output[0])
        return torch.cat(outputs), lstm_state


def start(batch):
    return torch.zeros(1, batch, 16), torch.zeros(1, batch, 16)


def act(obs, state):
    hidden, state = model.get_states(obs, state, torch.zeros(len(obs)))
    return Categorical(logits=model.actor(hidden)), state


torch.manual_seed(0)
model = Agent()
reinforce(model.parameters(), act, start)

agent = rlinterp.wrap(model, "MemoryTask-v0")
result = rlinterp.probe(agent, side)
print(result)
