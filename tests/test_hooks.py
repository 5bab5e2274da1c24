import numpy as np
import pytest
import torch
from torch import nn

import rlinterp
from known import CueEnv, Recurrent, uses_cue
from rlinterp import Edit, collect, wrap
from rlinterp.hooks.rnn import unrolled
from rlinterp.trees import tensors

CORES = {
    "lstm": lambda: nn.LSTM(5, 6),
    "stacked lstm": lambda: nn.LSTM(5, 6, 3, batch_first=True, dropout=0.5),
    "projected lstm": lambda: nn.LSTM(5, 6, proj_size=3, bias=False),
    "gru": lambda: nn.GRU(5, 6, 2),
    "lstm cell": lambda: nn.LSTMCell(5, 6),
    "gru cell": lambda: nn.GRUCell(5, 6, bias=False),
}
OBS = torch.randn(6, 3, 4, generator=torch.Generator().manual_seed(0))


def zeros(units):
    return lambda net, batch: torch.zeros(batch, units)


class Ticking(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.GRUCell(4, 6), nn.Linear(6, 2)

    def forward(self, obs, state=None):
        for _ in range(3):
            state = self.cell(obs, state)
        return self.head(state), state


class HandWrittenLSTM(nn.Module):
    def __init__(self):
        super().__init__()
        self.gates = nn.Linear(4 + 6, 24)

    def forward(self, x, state):
        h, c = state or (x.new_zeros(x.shape[0], 6),) * 2
        i, f, o, g = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
        c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c


class Around(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell, self.head = cell, nn.Linear(6, 2)

    def forward(self, obs, state=None):
        state = self.cell(obs, state)
        return self.head(state[0]), state


@pytest.mark.parametrize("make", CORES.values(), ids=CORES)
def test_the_unrolled_twin_equals_the_fused_layer(make):
    core = make().eval()
    x = torch.randn(3, 5) if isinstance(core, nn.RNNCellBase) else torch.randn(4, 3, 5)
    first = core(x)
    state = first if isinstance(core, nn.RNNCellBase) else first[1]
    for args in ((x,), (x, state)):
        ours = tensors(unrolled(core, lambda _, tensor: tensor, *args))
        torch.testing.assert_close(ours, tensors(core(*args)))


def test_named_gates_obey_the_lstm_equations():
    agent = wrap(Recurrent(nn.LSTM(5, 6)), CueEnv)
    _, cache = agent.run_with_cache(OBS, ["core.*", "*state*"])
    c = cache["core.forget"] * cache["prev_state.1"] + cache["core.input"] * cache["core.candidate"]
    torch.testing.assert_close(c, cache["state.1"])
    torch.testing.assert_close(cache["core.output"] * c.tanh(), cache["state.0"])


@pytest.mark.parametrize("make", [*CORES.values(), None], ids=[*CORES, "hand-written"])
def test_an_edit_to_any_state_leaf_reaches_both_the_action_and_the_memory(make):
    agent = wrap(Recurrent(make()) if make else Around(HandWrittenLSTM()), CueEnv)
    plain, _ = agent.run_with_cache(OBS, [])
    for site in agent.state_sites:

        def once(tensor, where):
            return torch.full_like(tensor, 0.9) if where.step[0] == 2 else None

        edited, cache = agent.run_with_cache(OBS, [site, f"prev_{site}"], [(site, once)])
        torch.testing.assert_close(edited[:2], plain[:2])
        assert (edited[2] - plain[2]).abs().max() > 1e-4, site
        assert (cache[site][2] == 0.9).all()
        assert (cache[f"prev_{site}"][3] == 0.9).all()


def test_the_state_is_told_from_a_tensor_that_equals_it_while_nothing_is_shown():
    def step(net, obs, state):
        state = net(state) + obs[:, :2]
        return state * 2, state

    agent = wrap(nn.Identity(), lambda: CueEnv(shown=20), step=step, initial_state=zeros(2))
    assert not collect(agent, 2, edits=[Edit.ablate("state")]).policy.any()


def test_an_agent_that_defeats_tracing_keeps_its_module_and_state_sites():
    class Branching(Recurrent):
        def forward(self, obs, state=None):
            for row in obs:  # loops over a tensor
                if row.sum() > 100:  # and branches on its values
                    raise AssertionError
            return super().forward(obs, state)

    agent = wrap(Branching(nn.LSTM(5, 6)), CueEnv)
    assert collect(agent, 3, sites=["core.forget", "state*", "head.in"]).sites
    with pytest.raises(ValueError, match=r"cannot look inside 'self'.*core\.forget"):
        agent.sites_in("self")


def test_sites_inside_a_module_come_from_tracing_it_alone():
    agent = wrap(Around(HandWrittenLSTM()), CueEnv)
    assert {"cell.fx.sigmoid", "cell.fx.sigmoid_2", "cell.fx.tanh_1"} <= {*agent.sites_in("cell")}
    logits, cache = agent.run_with_cache(OBS, ["cell.gates", "cell.fx.sigmoid"])
    torch.testing.assert_close(cache["cell.fx.sigmoid"], cache["cell.gates"][..., 6:12].sigmoid())
    torch.testing.assert_close(logits, agent.run_with_hooks(OBS))
    shut = agent.run_with_hooks(OBS, [("cell.fx.sigmoid_2", lambda t, _: t * 0)])
    torch.testing.assert_close(shut, agent.net.head.bias.expand_as(shut))


def test_a_trace_that_would_change_the_agent_is_refused():
    class Frozen(nn.Module):
        def forward(self, x):
            return x + torch.randn(4)

    class Keeps(nn.Module):
        def forward(self, x):
            self.last = x * 2
            return self.last

    class Differs(nn.Module):
        def forward(self, x):
            return x * 2 if isinstance(x, torch.Tensor) else x * 3

    for module, why in (
        (Frozen(), "noise"),
        (Keeps(), r"self\.last"),
        (Differs(), "something else"),
    ):
        agent = wrap(nn.Sequential(module, nn.Linear(4, 2)), CueEnv)
        with pytest.raises(ValueError, match=why):
            agent.sites_in("0")
        assert not hasattr(module, "last")


def test_tracing_happens_in_eval_mode_and_leaves_the_mode_alone():
    class Dropping(nn.Module):
        def forward(self, x):
            return nn.functional.dropout(x, 0.5, self.training)

    net = nn.Sequential(Dropping(), nn.Linear(4, 2)).train()
    _, cache = wrap(net, CueEnv).run_with_cache(OBS, "0.fx.dropout")
    torch.testing.assert_close(cache["0.fx.dropout"], OBS)
    assert all(module.training for module in net.modules())


def test_every_tick_is_kept_and_one_can_be_picked():
    agent = wrap(Ticking(), CueEnv)
    episodes = collect(agent, 4, sites=["cell", "state", "state@0", "state@-2"])
    assert not np.allclose(episodes["cell@0"], episodes["cell@2"])
    np.testing.assert_array_equal(episodes["cell"], episodes["cell@2"])
    np.testing.assert_array_equal(episodes["state"], episodes["cell@2"])
    np.testing.assert_allclose(episodes["state@1"], episodes["cell@1"], atol=1e-6)
    with pytest.raises(ValueError, match="3 call"):
        collect(agent, 1, sites=["cell@3"])
    calls = []
    agent.run_with_hooks(OBS[:1], [("state", lambda _, site: calls.append(site.call))])
    agent.run_with_hooks(OBS[:1], [("state@1", lambda _, site: calls.append(site.call))])
    assert calls == [0, 1, 2, 1]


def test_a_reused_activation_is_not_taken_for_ticks():
    class Reuses(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.head = nn.Linear(4, 6), nn.Linear(6, 6), nn.Linear(6, 2)
            self.squash = nn.Tanh()

        def forward(self, obs, state):
            state = self.squash(self.squash(self.a(obs)) + self.b(state))
            return self.head(state), state

    agent = wrap(Reuses(), CueEnv, initial_state=zeros(6))
    played = collect(agent, 2, sites=["squash"], edits=[Edit.ablate("state")])
    assert played["squash@0"].any()
    assert not played["squash@1"].any()


def test_a_module_that_is_bypassed_offers_no_site():
    def step(net, obs, state):
        return net[0][0](obs), None

    agent = wrap(nn.Sequential(nn.Sequential(nn.Linear(4, 2))), CueEnv, step=step)
    with pytest.raises(KeyError, match="never called"):
        collect(agent, 1, edits=[Edit.ablate("0")])


def test_hooks_do_not_outlive_their_run_even_after_an_error():
    agent = wrap(Recurrent(nn.LSTM(5, 6)).train(), CueEnv)
    before = [dict(vars(module)) for module in agent.net.modules()]
    expected = agent.run_with_hooks(OBS)
    with pytest.raises(ZeroDivisionError):
        agent.run_with_hooks(OBS, [("core.forget", lambda *_: 1 / 0)])
    assert [dict(vars(module)) for module in agent.net.modules()] == before
    assert torch.is_grad_enabled()
    torch.testing.assert_close(agent.run_with_hooks(OBS), expected)


def test_an_inner_run_leaves_the_outer_hooks_in_place():
    agent = uses_cue()

    def nested(tensor, site):
        agent.run_with_hooks(OBS[:1], [("keep", lambda t, _: t + 1)])

    logits = agent.run_with_hooks(OBS, [("write", nested), ("policy", lambda t, _: t * 0)])
    assert not logits.any()


def test_recorded_values_survive_an_in_place_relu():
    agent = wrap(Recurrent(nn.GRU(5, 6)), CueEnv)
    assert collect(agent, 3, sites=["encoder.0"])["encoder.0"].min() < 0
    assert agent.run_with_cache(OBS, lambda name: name == "encoder.0")[1]["encoder.0"].min() < 0


def test_a_packed_state_says_how_to_edit_it():
    def step(net, obs, state):
        h, c = net.cell(obs, state.chunk(2, 1))
        return net.head(h), torch.cat([h, c], 1)

    agent = wrap(Around(nn.LSTMCell(4, 6)), CueEnv, step=step, initial_state=zeros(12))
    with pytest.raises(ValueError, match="Use prev_state"):
        collect(agent, 2, edits=[Edit.ablate("state")])
    wiped = collect(agent, 2, edits=[Edit.ablate("prev_state")])
    np.testing.assert_allclose(
        wiped["state"], collect(agent, 2, memoryless=True)["state"], atol=1e-6
    )


def test_gradients_flow_through_time_in_eval_mode_and_reach_substituted_weights():
    net = Recurrent(nn.LSTM(5, 6, 2, dropout=0.9)).train()
    agent, weight = wrap(net, CueEnv), net.core.weight_ih_l0.detach()
    plain = agent.run_with_hooks(OBS)
    mask = torch.ones_like(weight, requires_grad=True)
    masked = agent.replace(weights={"core.weight_ih_l0": mask * weight})
    for sites in ([], ["state.1.0"]):  # the fused layer, then its twin
        logits, cache = masked.run_with_cache(OBS, sites, grad=True)
        torch.testing.assert_close(logits, plain)
        assert torch.autograd.grad(logits[-1].sum(), mask, retain_graph=True)[0].abs().sum() > 0
    assert cache.gradient(logits[-1].sum(), "state.1.0")[0].abs().sum() > 0
    blind = agent.replace(weights={"core.weight_ih_l0": 0 * weight}).run_with_hooks(OBS)
    torch.testing.assert_close(blind[:, 0], blind[:, 1])
    torch.testing.assert_close(agent.run_with_hooks(OBS), plain)


def test_a_wrong_site_name_suggests_the_nearest():
    with pytest.raises(ValueError, match=r"no site 'polcy'\. Did you mean 'policy'"):
        rlinterp.probe(uses_cue(), lambda env: 0, sites=["polcy"])


def test_a_hook_that_returns_another_shape_is_named():
    with pytest.raises(ValueError, match=r"hook on write returned \(3,\)"):
        uses_cue().run_with_hooks(OBS, [("write", lambda t, _: t[:, 0])])
