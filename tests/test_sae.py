from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import known
import rlinterp
from known import assert_same_episodes, cue, uses_cue
from rlinterp import SAE
from rlinterp.sae.sparse import largest

KINDS = ["topk", "batchtopk", "jumprelu", "relu"]


@cache
def planted():
    """48 features in 24 dimensions, two at a time, far from unit scale and from zero."""
    generator = torch.Generator().manual_seed(0)
    features = torch.nn.functional.normalize(torch.randn(48, 24, generator=generator))
    sizes = 0.5 + torch.rand(12_000, 48, generator=generator)
    code = sizes * (torch.rand(12_000, 48, generator=generator).argsort(1) < 2)
    return features, 300 * code @ features + 50


@cache
def fitted(kind):
    return SAE.fit(planted()[1][2000:], kind=kind, latents=96, active=3, steps=1200, batch=256)


@pytest.fixture(scope="module")
def result():
    return rlinterp.train_sae(uses_cue(), latents=32, active=3, steps=400, batch=128)


@pytest.mark.parametrize("kind", KINDS)
def test_planted_features_are_recovered(kind):
    (features, rows), sae = planted(), fitted(kind)
    assert ((features @ sae.decoder.T).amax(1) > 0.95).float().mean() >= 0.9
    latents = sae.encode(rows[:2000])
    assert 1.5 < (latents > 0).sum(1).float().mean() < 3.3
    assert (sae.decode(latents) - rows[:2000]).var() < 0.2 * rows.var(0).mean()
    torch.testing.assert_close(
        sae.decode(latents), latents @ sae.decoder + sae.centre, atol=1e-2, rtol=0
    )


def test_the_two_stage_search_is_exact():
    x = torch.randn(50, 1024)
    assert largest(x, 7).sort().values.equal(x.topk(7).indices.sort().values)


def test_dead_latents_are_revived(monkeypatch):
    def dead():
        sae = SAE.fit(rows := planted()[1], latents=400, active=2, steps=1500, batch=256)
        return int((sae.encode(rows).amax(0) == 0).sum())

    revived = dead()
    monkeypatch.setattr("rlinterp.sae.fitting._Learner.revive", lambda *_: None)
    assert revived < 0.8 * dead()


def test_scores_come_with_pca_an_untrained_agent_and_live_play(result):
    value = result.table.set_index(["measure", "source"]).value
    assert value["variance_explained", "sae"] > 0.95
    assert 0.5 < value["variance_explained", "pca"] < 1
    assert 0.5 < value["variance_explained", "untrained"] < 1
    assert value["dead", "sae"] == (result.features.frequency == 0).mean()
    assert value["return_kept", "sae"] == 1
    assert value["return", "mean"] < 0.7


def test_an_error_that_compounds_through_the_recurrence_shows_in_play(result):
    leaky = replace(result.sae, decoder=0.1 * result.sae.decoder)
    assert rlinterp.collect(uses_cue(), 60, edits=leaky.splice()).returns.mean() < 0.8


@pytest.mark.parametrize("kind", KINDS)
def test_the_scale_is_saved_with_the_sae(kind, tmp_path):
    sae, rows = fitted(kind), planted()[1][:200]
    sae.save(tmp_path / "s.safetensors")
    sae.to_saelens(tmp_path / "lens")
    for again in (
        rlinterp.load_file(tmp_path / "s.safetensors"),
        SAE.from_saelens(tmp_path / "lens"),
    ):
        torch.testing.assert_close(again.decode(again.encode(rows)), sae.decode(sae.encode(rows)))


def test_the_error_term_does_not_undo_an_edit(result, tmp_path):
    sae, agent = result.sae, uses_cue()
    feature, base = int(result.features.frequency.idxmax()), rlinterp.collect(agent, 10)
    sae.set(feature, 5.0, steps=2).save(tmp_path / "e.safetensors")
    edited = rlinterp.collect(agent, 10, edits=rlinterp.load_file(tmp_path / "e.safetensors"))
    before, after = (e["state"][e.step_of_row == 2] for e in (base, edited))
    expected = (5 - sae.encode(before)[:, feature, None]) * sae.decoder[feature]
    np.testing.assert_allclose(after - before, expected, atol=1e-4)
    assert_same_episodes(base, rlinterp.collect(agent, 10, edits=sae.splice(strength=0)), atol=0)


def test_top_moments_are_where_the_feature_is_largest(result):
    top = result.top(feature := int(result.features.largest.idxmax()))
    values = [
        result.sae.encode(result.episodes[m.episode]["state"])[m.step, feature]
        for m in top.itertuples()
    ]
    np.testing.assert_allclose(values, top.value, rtol=1e-4)
    assert top.value.iloc[0] == result.features.largest.max()


def test_matching_finds_the_unit_that_holds_a_concept_and_none_for_a_secret():
    secret = rlinterp.concept(lambda env: env.unwrapped.secret, name="secret")
    played = rlinterp.collect(known.planted_circuit(), 200, concepts=[cue, secret])
    table = rlinterp.match(played, ["cue", "secret"]).table.set_index("symbol")
    held, hidden = table.loc["cue=1"], table.loc["secret=1"]
    assert (held.f1_unit, held.correlation_unit, held.nmi_unit) == (0, 0, 0)
    np.testing.assert_allclose([held.f1, held.correlation, held.nmi], 1, atol=1e-4)
    assert hidden.nmi < 0.05


@pytest.mark.parametrize(("flat", "symbols"), [(False, 1), (True, 12)])
def test_squares_are_matched_together_on_a_spatial_site_and_apart_on_a_flat_one(flat, symbols):
    found = rlinterp.train_sae(known.remembers_squares(flat), active=2, steps=50, controls="basic")
    table = found.match(known.pattern).table
    assert table[table.source == "state"].f1.tolist() == [1] * symbols
    assert found.moments.square.isna().all() == flat


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (torch.ones(50, 3), {}, "constant"),
        (torch.full((50, 3), torch.nan), {}, "NaN"),
        (torch.randn(50, 3), {"kind": "top-k"}, "Did you mean 'topk'"),
        (torch.randn(50, 3), {"latents": 4}, "active must be"),
    ],
)
def test_bad_input_is_named(rows, options, message):
    with pytest.raises(ValueError, match=message):
        SAE.fit(rows, **options)
