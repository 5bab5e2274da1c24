import enum

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from known import uses_cue
from rlinterp import collect, concept, next_event, probe, steps_ahead
from rlinterp.concepts.labels import encode


@given(
    arrays(np.int8, st.tuples(st.integers(1, 8), st.just(3)), elements=st.integers(0, 2)),
    st.none() | st.integers(1, 9),
    st.booleans(),
)
def test_next_event_equals_a_search_forward(events, horizon, complete):
    labels = next_event(events, complete=complete, horizon=horizon)
    for t, square in np.ndindex(events.shape):
        window = events[t:, square][:horizon]
        if window.any():
            assert labels[t, square] == window[window != 0][0]
        elif complete or len(window) == horizon:
            assert labels[t, square] == 0
        else:
            assert labels[t, square] is np.ma.masked


def test_an_unknown_future_is_unlabelled_and_its_share_reported():
    assert steps_ahead([5, 6, 7], 2).tolist() == [7, None, None]
    assert steps_ahead([5], 2).tolist() == [None]

    def rises(episode):
        return next_event(episode.observations[:, 2] > 0, complete=episode.terminated, horizon=2)

    cut = collect(uses_cue(), 100, max_steps=4, concepts=[rises])
    unknown = ~cut.labels["rises"].known
    np.testing.assert_array_equal(unknown, (cut.step_of_row == 3) & (cut.observations[:, 2] <= 0))
    assert probe(cut, "rises", controls="basic").unlabelled == pytest.approx(unknown.mean())
    assert collect(uses_cue(), 20, concepts=[rises]).labels["rises"].known.all()


Side = enum.Enum("Side", "LEFT RIGHT")


@pytest.mark.parametrize(
    ("rows", "classes"),
    [
        ([True, None, False], (False, True)),
        (["b", None, "a"], ("a", "b")),
        ([Side.RIGHT, None, Side.LEFT], ("LEFT", "RIGHT")),
        ([1.0, np.nan, -1.0], (-1.0, 1.0)),
        ([0.5, None, 2.0, 3.0], None),
        ([np.array([0.5, 1]), np.array([np.nan, 1]), np.array([2, 1])], None),
    ],
)
def test_the_kind_of_label_is_inferred(rows, classes):
    labels = encode([rows], "x")
    assert labels.classes == classes
    assert labels.known.tolist()[:3] == [True, False, True]


def test_single_squares_can_be_unlabelled():
    labels = encode(
        [[np.array([[1, None], [0, 1]]), None, np.ma.array([[0, 0], [1, 1]], mask=np.eye(2))]], "x"
    )
    assert labels.grid == (2, 2)
    assert labels.known.reshape(3, 4).astype(int).tolist() == [[1, 0, 1, 1], [0] * 4, [0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("labeler", "message"),
    [
        (lambda env: env.missing, "'concept' failed at step 0 of episode 0. AttributeError"),
        (lambda env: "same", "single class or value, same"),
        (lambda env: None, "labelled no row"),
        (lambda env: np.zeros(env.t + 2), "different shapes"),
        (lambda episode: [0], "one label for each"),
        (concept(lambda env: 5, classes=["a", "b"]), "no class of 'concept' called 5"),
        ("cu", "no concept 'cu'"),
    ],
)
def test_a_faulty_concept_gives_one_clear_error(labeler, message):
    with pytest.raises(ValueError, match=message):
        probe(uses_cue(), labeler, episodes=10)
