"""What each cook holds, where it is and what it does next. Squares are indexed [x, y]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp import Concept, Episode, concept, next_event
from rlinterp_overcooked.layouts import POT
from rlinterp_overcooked.rules import COOKING, HEADINGS, ITEM_CHANNEL
from rlinterp_overcooked.training import HABITS

ITEMS = ("nothing", "soup", "dish", "onion")
INTERACTIONS = ("none", "put down", "take soup", "take dish", "take onion", "fill pot", "serve")


def _track(episode: Episode, who: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """A player's (x, y), the square that it faces and what it holds, after the last action too."""
    seen = np.concatenate([episode.observations, episode.final_observation[None]])
    steps, x, y = np.nonzero(seen[..., who])
    square, place = seen[steps, x, y], np.stack([x, y], 1)
    faced = place + np.array(HEADINGS)[square[:, 2 + 4 * who : 6 + 4 * who].argmax(1)]
    return place, faced, square[:, ITEM_CHANNEL + 1 :] @ np.arange(1, 4)


def _interactions(episode: Episode, who: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The kind of interaction on each step, read from what changes hands, and its square."""
    _, faced, held = _track(episode, who)
    terrain = episode.observations[0][*faced[:-1].T]
    given = np.select([terrain[:, 10] > 0, terrain[:, 14] > 0], [5, 6], 1)
    return np.where(held[1:] > 0, 1 + held[1:], given) * (held[1:] != held[:-1]), faced[:-1]


def _about(who: int, prefix: str) -> list[Concept]:
    def interaction(episode: Episode) -> Any:
        return next_event(_interactions(episode, who)[0], complete=False)

    def square(episode: Episode) -> Any:
        (kinds, faced), board = _interactions(episode, who), episode.observations.shape[1:3]
        place = next_event((1 + faced @ (board[1], 1)) * (kinds > 0), complete=False)
        return place[:, None, None] == 1 + np.arange(np.prod(board)).reshape(board)

    return [
        concept(lambda episode: _track(episode, who)[2][:-1], name=f"{prefix}held", classes=ITEMS),
        concept(
            lambda episode: episode.observations[..., who],
            name=f"{prefix}position",
            classes=("away", "here"),
        ),
        concept(interaction, name=f"{prefix}next_interaction", classes=INTERACTIONS),
        concept(square, name=f"{prefix}next_square", classes=("elsewhere", "here")),
    ]


held, position, next_interaction, next_square = _about(0, "")
partner_held, partner_position, partner_next_interaction, partner_next_square = _about(
    1, "partner_"
)


@concept(classes=ITEMS)
def items(env: Any) -> Any:
    """From the true state: the observation hides an item while someone holds one like it."""
    return env.unwrapped.game["items"].reshape(env.unwrapped.batch.terrain.shape)


@concept(classes=("empty", "one onion", "two onions", "cooking", "ready"))
def pot_state(env: Any) -> Any:
    game, terrain = env.unwrapped.game, env.unwrapped.batch.terrain
    state = game["onions"] + (game["timer"] == COOKING)
    return np.ma.array(state.reshape(terrain.shape), mask=terrain != POT)


@concept(classes=HABITS)
def partner_type(episode: Episode) -> Any:
    """The habit of one of our suppliers, once it has put three things down."""
    unknown = np.cumsum(_interactions(episode, 1)[0] == 1) < 3
    return np.ma.array(np.full(len(episode), episode.seed % len(HABITS)), mask=unknown)
