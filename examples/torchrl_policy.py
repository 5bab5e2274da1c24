"""A TorchRL recurrent actor, trained on TorchRL's own rollouts."""

import memory_task
import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch import nn
from torch.distributions import Categorical
from torchrl.envs import ExplorationType, GymWrapper, InitTracker, SerialEnv, set_exploration_type
from torchrl.modules import LSTMModule, ProbabilisticActor, set_recurrent_mode

import rlinterp

torch.manual_seed(0)
memory = LSTMModule(input_size=3, hidden_size=16, in_key="observation", out_key="features")
head = TensorDictModule(nn.Linear(16, 2), ["features"], ["logits"])
model = ProbabilisticActor(
    TensorDictSequential(memory, head),
    ["logits"],
    distribution_class=Categorical,
    return_log_prob=True,
)


def make_env():
    env = GymWrapper(memory_task.MemoryTask(), categorical_action_encoding=True)
    env = env.append_transform(InitTracker())
    return env.append_transform(memory.make_tensordict_primer())


envs, adam = SerialEnv(16, make_env), torch.optim.Adam(model.parameters(), 0.05)
envs.set_seed(0)
for _ in range(30):  # REINFORCE
    with set_exploration_type(ExplorationType.RANDOM), torch.no_grad():
        rollout = envs.rollout(5, model)
    with set_recurrent_mode(True):
        chosen = model.get_dist(rollout.clone()).log_prob(rollout["action"])[:, -1]
    reward = rollout["next", "reward"][:, -1, 0]
    adam.zero_grad()
    (-chosen * (reward - reward.mean())).mean().backward()
    adam.step()

agent = rlinterp.wrap(model, make_env())
result = rlinterp.probe(agent, memory_task.side)
print(result)
