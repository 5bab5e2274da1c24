"""A turn-based PettingZoo game with action masks, between two untrained GRUs.

The board does not show which piece came last. Can it be read from the second player's memory?
With untrained weights it can, a little, which is why every probe has an untrained control.
"""

import pettingzoo
import torch
from torch import nn

import rlinterp


class Player(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.GRUCell(14, 64), nn.Linear(64, 7)

    def forward(self, obs, state=None):
        state = self.memory(obs["observation"].sum(1).flatten(1).float(), state)
        return self.head(state), state


def opponents_last_column(episode):
    pieces = torch.tensor(episode.observations["observation"][..., 1]).sum(1)
    return pieces.diff(dim=0, prepend=torch.zeros(1, 7)).argmax(1)


torch.manual_seed(0)
players = {"player_0": Player(), "player_1": Player()}
agent = rlinterp.wrap(
    players, lambda: pettingzoo.make("aec", "classic/connect_four-v3"), greedy=False
)
result = rlinterp.probe(agent.as_player("player_1"), opponents_last_column, episodes=300)
print(result)
