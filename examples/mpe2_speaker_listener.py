"""A PettingZoo parallel game with a network for each player.

The speaker names its goal once, on the first step. Is that goal in the *listener's* memory?
"""

import torch
from mpe2 import simple_speaker_listener_v4
from torch import nn

import rlinterp


class Speaker(nn.Module):
    def forward(self, goal_colour, first):
        return goal_colour * first[:, None]


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.head = nn.GRUCell(11, 64), nn.Linear(64, 5)

    def forward(self, obs, state=None):
        state = self.memory(obs, state)
        return self.head(state), state


def make_env():
    return simple_speaker_listener_v4.parallel_env(max_cycles=8)


def goal(env):
    return env.unwrapped.world.agents[0].goal_b.name


def best_move(env):
    speaker, listener = env.unwrapped.world.agents
    x, y = speaker.goal_b.state.p_pos - listener.state.p_pos
    return int(1 + (x > 0) if abs(x) > abs(y) else 3 + (y > 0))


torch.manual_seed(0)
listener = Listener()
agent = rlinterp.wrap(
    {"speaker_0": Speaker(), "listener_0": listener}, make_env, player="listener_0"
)

# Teach the listener to walk to the goal, by imitation.
lessons = rlinterp.collect(agent, 400, concepts=[best_move], seed=1)
moves = torch.tensor(lessons.labels["best_move"].masked().data).view(400, 8)
adam = torch.optim.Adam(listener.parameters(), 0.02)
for _ in range(80):
    logits, _ = agent.run_with_cache(lessons, sites=[], grad=True)
    adam.zero_grad()
    nn.functional.cross_entropy(logits.permute(1, 2, 0), moves).backward()
    adam.step()

result = rlinterp.probe(agent, goal, episodes=300)
print(result)
