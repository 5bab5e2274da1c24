"""Our formats against the packages that define them. `make peers` installs those and runs this."""

import numpy as np
import pytest
import torch

import rlinterp
from rlinterp import SAE


@pytest.mark.parametrize("kind", ["topk", "batchtopk", "jumprelu", "relu"])
def test_saelens_reads_ours(kind, tmp_path):
    lens, rows = pytest.importorskip("sae_lens"), 9 * torch.randn(500, 12) + 3
    ours = SAE.fit(rows, kind=kind, latents=40, active=4, steps=60)
    ours.to_saelens(tmp_path)
    theirs = lens.SAE.load_from_disk(tmp_path)
    torch.testing.assert_close(theirs.encode(rows), ours.encode(rows), atol=1e-3, rtol=0)
    torch.testing.assert_close(theirs(rows), ours.decode(ours.encode(rows)), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("TopKSAE", {"k": 3}),
        ("TopKSAE", {"k": 3, "rescale_acts_by_decoder_norm": True}),
        ("JumpReLUSAE", {}),
        ("StandardSAE", {"apply_b_dec_to_input": False}),
    ],
)
def test_we_read_saelens(name, options, tmp_path):
    lens, rows = pytest.importorskip("sae_lens"), torch.randn(500, 12)
    theirs = getattr(lens, name)(getattr(lens, f"{name}Config")(d_in=12, d_sae=40, **options))
    for weight in theirs.parameters():
        weight.data = torch.randn_like(weight)
    theirs.save_model(tmp_path)
    ours = SAE.from_saelens(tmp_path)
    torch.testing.assert_close(ours.decode(ours.encode(rows)), theirs(rows), atol=1e-3, rtol=0)


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.reshape(ours.shape), atol=2e-4)


def test_a_sheeprl_dreamer_computes_the_same_here(tmp_path):
    pytest.importorskip("sheeprl")
    import gymnasium as gym
    import hydra
    from lightning import Fabric
    from omegaconf import OmegaConf
    from sheeprl.algos.dreamer_v3.agent import build_agent
    from sheeprl.utils.utils import dotdict

    from rlinterp.zoo.dreamer import Latent

    overrides = [
        "exp=dreamer_v3",
        "algo=dreamer_v3_XS",
        "algo.mlp_layers=2",
        "env=dummy",
        "algo.cnn_keys.encoder=[rgb]",
    ]
    with hydra.initialize_config_module("sheeprl.configs", version_base="1.3"):
        composed = hydra.compose("config", overrides)
        settings = dotdict(
            {
                k: OmegaConf.to_container(composed[k], resolve=True)
                for k in ("algo", "env", "distribution")
            }
        )
    space = gym.spaces.Dict(rgb=gym.spaces.Box(0, 255, (3, 64, 64), np.uint8))
    world, actor, critic, *_ = build_agent(
        Fabric(accelerator="cpu", devices=1), [3], False, settings, space
    )
    parts = {"world_model": world, "actor": actor, "critic": critic}
    for part in parts.values():
        for weight in part.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
    Fabric(accelerator="cpu", devices=1).save(
        tmp_path / "ckpt_1_0.ckpt", {k: v.state_dict() for k, v in parts.items()}
    )
    agent = rlinterp.load("minigrid-dreamerv3", checkpoint=tmp_path / "ckpt_1_0.ckpt")
    episode, net = rlinterp.collect(agent, 1, max_steps=4)[0], agent.net
    with torch.no_grad():
        h, z = world.rssm.get_initial_states((1, 1))
        z, action = z.flatten(2), torch.zeros(1, 1, 3)
        for t, image in enumerate(episode.observations):
            embedded = world.encoder(
                {"rgb": torch.tensor(image).movedim(2, 0)[None, None] / 255 - 0.5}
            )
            h = world.rssm.recurrent_model(torch.cat([z, action], -1), h)
            close(episode["state.h"][t], h)
            ours = torch.cat([h[0], net.encoder(net.pixels(torch.tensor(image)[None]))], 1)
            close(net.distribution(net.posterior(ours)), world.rssm._representation(h, embedded)[0])
            close(net.distribution(net.prior(h)), world.rssm._transition(h)[0])
            z, action = (
                torch.tensor(episode["state.z"][t])[None, None],
                torch.eye(3)[episode.actions[t]][None, None],
            )
            features = Latent(h, z).features()
            close(episode.policy[t], actor(features)[1][0].logits)
            close(net.decoder(features[0]), world.observation_model(features)["rgb"])
            for name, head in (
                ("critic", critic),
                ("reward", world.reward_model),
                ("continuation", world.continue_model),
            ):
                close(net.get_submodule(name)(features), head(features))
