"""sb3-contrib's RecurrentPPO, trained under VecNormalize. Actor and critic have a memory each."""

from memory_task import MemoryTask, side
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import rlinterp

env = VecNormalize(make_vec_env(MemoryTask, 16, seed=0))
sizes = {"lstm_hidden_size": 16, "net_arch": [16]}
model = RecurrentPPO(
    "MlpLstmPolicy", env, 0.01, n_steps=10, batch_size=160, n_epochs=3, policy_kwargs=sizes, seed=0
)
model.learn(3200)

agent = rlinterp.wrap(model, env)
result = rlinterp.probe(agent, side)
print(result)
