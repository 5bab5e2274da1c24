import base64
import json
import pickle
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
import torch_ac  # sets the start method of multiprocessing, so it must come before TorchRL
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

from known import CueEnv, assert_same_episodes
from rlinterp import collect, wrap


class Pictures(CueEnv):
    observation_space = gym.spaces.Dict(
        image=gym.spaces.Box(0, 255, (36, 40, 3), np.uint8), step=gym.spaces.Discrete(12)
    )
    action_space = gym.spaces.MultiDiscrete([2, 3])

    def observe(self):
        return {
            "image": self.np_random.integers(256, size=(36, 40, 3), dtype=np.uint8),
            "step": self.t,
        }

    def step(self, action):
        return super().step(action[0])


def assert_plays_as(model, agent, make_env, normalize=lambda obs: obs):
    for episode in collect(agent, 3, max_steps=12):
        env, state = make_env(), None
        obs, _ = env.reset(seed=episode.seed)
        for ours in episode.actions:
            action, state = model.predict(normalize(obs), state, deterministic=True)
            np.testing.assert_allclose(ours, action, atol=1e-5)
            obs, *_ = env.step(ours)


SMALL = {"lstm_hidden_size": 8}


@pytest.mark.parametrize(
    ("kind", "policy", "make_env", "settings", "leaves"),
    [
        (
            RecurrentPPO,
            "MlpLstmPolicy",
            CueEnv,
            {**SMALL, "n_lstm_layers": 2, "activation_fn": nn.ReLU},
            8,
        ),
        (
            RecurrentPPO,
            "MlpLstmPolicy",
            CueEnv,
            {**SMALL, "shared_lstm": True, "enable_critic_lstm": False},
            2,
        ),
        (
            RecurrentPPO,
            "MlpLstmPolicy",
            lambda: gym.make("Pendulum-v1"),
            {**SMALL, "enable_critic_lstm": False},
            2,
        ),
        (
            RecurrentPPO,
            "MultiInputLstmPolicy",
            Pictures,
            {**SMALL, "share_features_extractor": False},
            4,
        ),
        (PPO, "MlpPolicy", CueEnv, {}, 0),
    ],
)
def test_stable_baselines_policies_play_as_predict_does_also_from_their_zip(
    kind, policy, make_env, settings, leaves, tmp_path
):
    model = kind(policy, make_env(), policy_kwargs=settings, n_steps=8, batch_size=8, seed=0)
    model.policy.action_net.weight.data *= 300
    model.save(tmp_path / "model.zip")
    for agent in (wrap(model), wrap(model, make_env), wrap(tmp_path / "model.zip", make_env)):
        assert len(agent.state_sites) == leaves
        assert_plays_as(model, agent, make_env)


@pytest.fixture(scope="module")
def normalized(tmp_path_factory):
    folder, env = (
        tmp_path_factory.mktemp("sb3"),
        VecNormalize(make_vec_env("Pendulum-v1", 2, seed=0)),
    )
    model = RecurrentPPO(
        "MlpLstmPolicy", env, n_steps=16, batch_size=32, n_epochs=1, policy_kwargs=SMALL, seed=0
    ).learn(32)
    model.save(folder / "model.zip")
    env.save(folder / "stats.pkl")
    return model, env, folder


def test_vec_normalize_statistics_are_frozen_into_the_agent(normalized):
    model, env, folder = normalized
    agent, count = wrap(model, "Pendulum-v1"), env.obs_rms.count
    assert agent.state_sites == [
        "state.actor.h",
        "state.actor.c",
        "state.critic.h",
        "state.critic.c",
    ]
    assert_plays_as(model, agent, lambda: gym.make("Pendulum-v1"), env.normalize_obs)
    before = collect(agent, 2, max_steps=9)
    assert env.obs_rms.count == count
    env.step(np.zeros((2, 1)))
    loaded = wrap(folder / "model.zip", "Pendulum-v1", vec_normalize=folder / "stats.pkl")
    for same in (agent, loaded):
        assert_same_episodes(before, collect(same, 2, max_steps=9))


def test_lost_preprocessing_is_an_error(normalized):
    model, env, folder = normalized
    for stripped in (
        folder / "model.zip",
        RecurrentPPO.load(folder / "model.zip", force_reset=False),
    ):
        with pytest.raises(ValueError, match="trained under VecNormalize"):
            wrap(stripped, "Pendulum-v1")
    with pytest.raises(ValueError, match="VecFrameStack"):
        wrap(model, VecFrameStack(env, 2))


def test_no_code_in_a_zip_or_its_statistics_runs(normalized, tmp_path):
    class Marks:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    folder, payload = normalized[2], pickle.dumps(Marks())
    with (
        zipfile.ZipFile(folder / "model.zip") as old,
        zipfile.ZipFile(tmp_path / "m.zip", "w") as new,
    ):
        data = json.loads(old.read("data"))
        for value in data.values():
            if isinstance(value, dict) and ":serialized:" in value:
                value[":serialized:"] = base64.b64encode(payload).decode()
        new.writestr("data", json.dumps(data))
        new.writestr("policy.pth", old.read("policy.pth"))
    (tmp_path / "stats.pkl").write_bytes(payload)
    assert wrap(tmp_path / "m.zip", "Pendulum-v1", vec_normalize=False).state_sites
    with pytest.raises(ValueError, match="not a saved VecNormalize"):
        wrap(tmp_path / "m.zip", "Pendulum-v1", vec_normalize=tmp_path / "stats.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_truncated_zip_is_named(normalized, tmp_path):
    (tmp_path / "cut.zip").write_bytes((normalized[2] / "model.zip").read_bytes()[:3000])
    with pytest.raises(ValueError, match=r"cut\.zip is truncated"):
        wrap(tmp_path / "cut.zip", "Pendulum-v1")


def test_a_torchrl_q_network_with_a_stacked_gru_plays_as_its_own():
    from tensordict.nn import TensorDictModule, TensorDictSequential
    from torchrl.envs import GymEnv, InitTracker, ObservationNorm
    from torchrl.modules import GRUModule, QValueModule

    gru = GRUModule(input_size=4, hidden_size=8, num_layers=2, in_key="observation", out_key="x")
    head = TensorDictModule(nn.Linear(8, 2, bias=False), ["x"], ["action_value"])
    policy = TensorDictSequential(gru, head, QValueModule(action_space="one_hot"))
    env = (
        GymEnv("CartPole-v1")
        .append_transform(InitTracker())
        .append_transform(gru.make_tensordict_primer())
    )
    for episode in collect(wrap(policy, env), 3):
        own = env.rollout(500, policy, auto_reset=False, tensordict=env.reset(seed=episode.seed))
        np.testing.assert_allclose(episode.policy, own["action_value"].detach(), atol=1e-5)
    with pytest.raises(ValueError, match="ObservationNorm"):
        wrap(policy, env.append_transform(ObservationNorm(0.0, 2.0, ["observation"])))


def test_a_torch_ac_model_reads_text_through_its_own_preprocessor():
    import minigrid  # noqa: F401

    class Model(nn.Linear, torch_ac.RecurrentACModel):
        memory_size, use_text = 1, True

        def forward(self, obs, memory):
            return (
                torch.distributions.Categorical(logits=super().forward(memory)),
                None,
                memory + obs.text,
            )

    def preprocess(observations, device):
        return torch_ac.DictList(text=torch.tensor([[len(o["mission"])] for o in observations]))

    with pytest.raises(TypeError, match="preprocess_obss"):
        wrap(Model(1, 7), "MiniGrid-Fetch-5x5-N2-v0")
    episodes = collect(
        wrap(Model(1, 7), "MiniGrid-Fetch-5x5-N2-v0", preprocess_obss=preprocess), 5, max_steps=1
    )
    assert episodes["state.memory"][:, 0].tolist() == [
        len(text) for text in episodes.observations["mission"]
    ]
