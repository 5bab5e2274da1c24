import numpy as np
import pytest
from sklearn.metrics import f1_score, r2_score

import known
import rlinterp
from known import CueEnv, cue, pattern, remembers_squares, uses_cue
from rlinterp import Episodes, collect, concept, probe
from rlinterp.intervals import Resampler
from rlinterp.probes import metrics
from rlinterp.probes.controls import exchanged
from rlinterp.probes.problem import Problem


def at_best(result):
    return result.table[result.table.site == result.best_site].set_index("source").score


def logged(features, labels, identity=None, steps=30):
    """Episodes with a constant label each. Those of one ``identity`` are duplicates."""
    identity = range(len(labels)) if identity is None else identity
    return Episodes.from_arrays(
        [np.full((steps, 1), np.sin(i * 12.9898) * 1e-3) for i in identity],
        [np.zeros(steps, int)] * len(labels),
        labels={"y": [np.full(steps, y) for y in labels]},
        activations={site: [np.tile(x, (steps, 1)) for x in own] for site, own in features.items()},
    )


@pytest.mark.parametrize("make", [known.uses_cue, known.ignores_cue, known.planted_circuit])
def test_a_stored_cue_is_represented_and_memory_is_responsible(make):
    result = probe(make(), cue, episodes=200)
    assert list(result.table.columns) == ["site", "source", "metric", "score", "low", "high"]
    assert set(result.table.source) == {
        "agent",
        "observation",
        "time",
        "shuffled",
        "untrained",
        "memoryless",
    }
    assert (result.best_site, result.score, result.represented, result.needs_memory) == (
        "state",
        1,
        True,
        True,
    )
    assert (at_best(result).drop(["agent", "untrained"]) < 0.7).all()


def test_what_is_only_on_screen_or_on_the_clock_is_not_represented():
    assert not probe(known.reflects_observation(), cue, episodes=200).represented
    seen = probe(known.reflects_observation(), lambda env: env.seen, episodes=200)
    assert min(seen.score, at_best(seen)["observation"], at_best(seen)["untrained"]) > 0.99
    assert (seen.represented, seen.needs_training, seen.needs_memory) == (False, False, False)
    clock = probe(uses_cue(), lambda env: env.t > 0, episodes=200)
    assert at_best(clock)["time"] == 1
    assert not clock.represented


def test_what_the_agent_cannot_know_is_not_represented():
    assert not probe(uses_cue(), lambda env: env.secret, episodes=200).represented


def test_steps_of_one_episode_stay_on_one_side_of_the_split():
    rng = np.random.default_rng(0)
    result = probe(logged({"x": rng.normal(size=(60, 80))}, rng.integers(2, size=60)), "y")
    assert result.score < 0.7
    assert not result.represented


def test_duplicates_stay_together_and_are_counted():
    rng = np.random.default_rng(0)
    start = rng.integers(16, size=400)
    episodes = logged({"x": rng.normal(size=(16, 64))[start]}, start % 2, start, steps=3)
    with pytest.warns(UserWarning, match="Only 16 distinct"):
        result = probe(episodes, "y")
    assert result.distinct_episodes == 16
    assert not result.represented


def test_a_world_too_small_to_split_says_so():
    class Tiny(CueEnv):
        def reset(self, *, seed=None, options=None):
            obs, info = super().reset(seed=seed)
            self.last = 4
            return obs, info

    with pytest.warns(UserWarning, match="test episodes repeat training ones"):
        result = probe(uses_cue(lambda: Tiny(noise=0)), cue, episodes=100)
    assert result.represented
    assert "Only 4 distinct episodes" in str(result)


def test_intervals_resample_episodes_and_cover_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(100):
        right = np.repeat(rng.random(60) < 0.7, 30)
        low, high = Resampler(np.repeat(np.arange(60), 30)).mean(right).interval
        covered += low <= 0.7 <= high
    assert covered >= 90


def test_the_null_exchanges_whole_label_sequences():
    owner = np.repeat(np.arange(6), 4)
    moved = exchanged(owner, np.array([0, 0, 1, 2, 3, 4]), np.random.default_rng(0)).reshape(6, 4)
    assert (np.diff(moved) == 1).all()
    assert (moved[:, 0] // 4 != np.arange(6)).all()
    assert (moved[0] == moved[1]).all()


def test_metrics_equal_scikit_learns_and_an_absent_class_stays_undefined():
    rng = np.random.default_rng(0)
    resampler, (truth, guess) = Resampler(np.arange(300) // 10), rng.integers(3, size=(2, 300))
    score = metrics.score(truth, guess, 4, resampler)
    assert score.overall.value == pytest.approx(f1_score(truth, guess, average="macro"))
    assert np.isnan(score.parts[3].value)
    assert score.counts.tolist() == [*np.bincount(truth), 0]
    numbers = rng.normal(size=(300, 2)) + 100
    noisy = numbers + rng.normal(size=(300, 2)) / 2
    assert metrics.score(numbers, noisy, None, resampler).overall.value == pytest.approx(
        r2_score(numbers, noisy)
    )


def test_a_constant_guess_on_a_rare_class_is_not_flattered():
    rare = concept(lambda env: int(env.secret and env.t == 1), classes=["no", "yes", "absent"])
    result = probe(uses_cue(), rare, episodes=200, controls="basic")
    own = result.per_class[result.per_class.source == "observation"].set_index("class")
    assert own.score["no"] > 0.9
    assert own.score["yes"] == 0
    assert np.isnan(own.score["absent"])
    assert at_best(result)["observation"] < 0.5


def test_the_best_site_is_chosen_on_validation_data():
    rng = np.random.default_rng(0)
    result = probe(
        logged(
            {f"s{i}": rng.normal(size=(120, 3)) for i in range(12)},
            rng.integers(2, size=120),
            steps=2,
        ),
        "y",
    )
    assert result.best_site == max(result.validation, key=result.validation.get)
    assert result.score < result.table[result.table.source == "agent"].score.max()


def test_every_episode_has_one_role_and_no_probe_trains_on_its_test():
    for count in (40, 200):
        problem = Problem(collect(uses_cue(), count, concepts=[cue]), "cue")
        for fold in problem.split.folds:
            held_out = problem.owner[(problem.role == fold) | (problem.role == -1)]
            assert not set(problem.owner[problem.training(fold)]) & set(held_out)


@pytest.mark.parametrize("flat", [False, True])
def test_a_per_square_concept_is_read_from_a_grid_or_a_flat_state(flat):
    agent = remembers_squares(flat)
    result = probe(agent, pattern, episodes=120, controls="basic")
    assert (result.score, result.represented) == (1, True)
    episode = collect(agent, 1, seed=9, concepts=[pattern])[0]
    np.testing.assert_array_equal(
        result.decoders["state"](episode["state"])[1:], episode.labels["pattern"][1:]
    )


def test_a_wider_window_reads_the_neighbouring_square():
    episodes = collect(remembers_squares(shift=1), 120, concepts=[pattern])
    narrow, wide = (
        probe(episodes, "pattern", size=size, controls="basic").score for size in (1, 3)
    )
    assert narrow < 0.6
    assert 0.8 < wide < 0.95  # the last column wraps round, out of reach


def test_numbers_vectors_and_the_mlp():
    agent = uses_cue()
    both = probe(agent, lambda env: [env.cue + 0.1 * env.seen, 3.0 * env.distractor], episodes=120)
    assert both.table.metric[0] == "r2"
    assert both.score > 0.98
    episodes = collect(agent, 200, concepts=[lambda env: env.cue ^ env.distractor])
    assert not probe(episodes, "concept", controls="basic").represented
    assert probe(episodes, "concept", controls="basic", model="mlp").represented


def test_formation_finds_the_step_at_which_the_cue_arrives():
    formed = rlinterp.formation(uses_cue(lambda: CueEnv(shown=3)), cue, episodes=200)
    curve = formed.table[formed.table.source == "agent"].set_index("step").score
    assert formed.step == 3
    assert curve[:3].max() < 0.7
    assert curve[3:7].min() > 0.95


def test_a_sweep_refits_at_each_checkpoint():
    swept = rlinterp.sweep({0: known.reflects_observation(), 10: uses_cue()}, cue, episodes=120)
    assert swept.table.groupby("checkpoint").represented.all().tolist() == [False, True]
    assert "checkpoint 10" in swept.summary()


def test_a_flat_site_must_beat_the_whole_observation_and_not_one_square_of_it():
    def next_door(episode):
        return np.roll(episode.observations[:, 1] > 0, 1, axis=2)

    agent = known.remembers_squares(flat=True)
    table = probe(agent, next_door, episodes=120, controls="basic").table.set_index("source")
    assert table.score["observation"] > 0.95
