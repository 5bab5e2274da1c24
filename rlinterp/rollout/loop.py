"""The one rollout loop. Evaluating, probing, steering and replaying all run through it."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlinterp.agents.agent import Agent
from rlinterp.agents.memory import Memory
from rlinterp.agents.session import Moment, Session, running
from rlinterp.concepts.concept import Concept
from rlinterp.envs.factory import Slots
from rlinterp.envs.games import Player
from rlinterp.envs.observations import take
from rlinterp.hooks.sites import Hook
from rlinterp.progress import progress
from rlinterp.rollout.drivers import Driver, Turn
from rlinterp.rollout.episodes import Episodes, Ints
from rlinterp.rollout.recorder import Recorder

#: An episode that reaches this many steps is cut off, unless the caller sets a limit.
MAX_STEPS = 10_000


@dataclass(frozen=True)
class Plan:
    """What to run and record. Everything but the seeds concerns the studied player alone."""

    seeds: Ints
    #: Which of the seeds to play.
    span: range
    capacity: int
    sites: Sequence[str]
    concepts: Sequence[Concept]
    hooks: Sequence[tuple[str, Hook]]
    mode: str = "live"
    force: Callable[[int], Sequence[Any]] | None = None
    memoryless: bool = False
    max_steps: int | None = None


class _Seat:
    """What one player carries in each slot: its memory, its clock and its last move."""

    def __init__(self, session: Session, capacity: int) -> None:
        self.agent, self.memory = session.agent, Memory(session, capacity)
        self.steps = np.zeros(capacity, np.int64)
        self.action = self.agent.head.as_input(None, capacity)
        self.reward = np.zeros(capacity)


class _Loop:
    def __init__(self, agent: Agent, driver: Driver, plan: Plan, stack: ExitStack) -> None:
        self.agent, self.driver, self.plan, self.stack = agent, driver, plan, stack
        self.recorder = Recorder(plan.seeds, plan.span, plan.concepts)
        self.player = agent.world.player
        self.episode = np.full(plan.capacity, -1)
        self.clock = np.zeros(plan.capacity, np.int64)
        readers = [(site, self.recorder.read) for site in plan.sites]
        session = stack.enter_context(running(agent, plan.hooks, readers))
        self.seats = {self.player: _Seat(session, plan.capacity)}

    def seat(self, player: Player) -> _Seat:
        if player not in self.seats:
            session = self.stack.enter_context(running(self.agent.as_player(player)))
            self.seats[player] = _Seat(session, self.plan.capacity)
        return self.seats[player]

    def start(self, slots: Slots, episodes: Ints) -> None:
        self.episode[slots], self.clock[slots] = episodes, 0
        self.driver.start(slots, episodes, self.plan.seeds[episodes])
        for seat in self.seats.values():
            seat.steps[slots] = 0

    def act(self, turn: Turn) -> NDArray[Any]:
        seat, studied = self.seat(turn.player), turn.player == self.player
        first = (seat.steps[turn.slots] == 0) | (studied and self.plan.memoryless)
        seat.action[turn.slots[first]], seat.reward[turn.slots[first]] = 0, 0
        parts = [
            (rows, self.decide(seat, turn, rows, first[rows])) for rows in seat.memory.groups(first)
        ]
        actions = np.empty_like(parts[0][1], shape=(len(first), *parts[0][1].shape[1:]))
        for rows, chosen in parts:
            actions[rows] = chosen
        seat.steps[turn.slots] += 1
        seat.reward[turn.slots] = 0
        if seat.agent.extras:
            seat.action[turn.slots] = seat.agent.head.as_input(actions, len(actions)).to(
                seat.action
            )
        return actions

    def decide(self, seat: _Seat, turn: Turn, rows: Any, first: NDArray[np.bool_]) -> NDArray[Any]:
        slots, agent = turn.slots[rows], seat.agent
        moment = Moment(
            take(turn.observation, rows),
            turn.player,
            episode=self.episode[slots],
            seed=self.plan.seeds[self.episode[slots]],
            step=seat.steps[slots],
            previous_action=seat.action[slots] if agent.extras else seat.action,
            previous_reward=seat.reward[slots],
            first=first,
            legal=None if turn.legal is None else turn.legal[rows],
            env=lambda row: self.driver.env(slots[row]),
        )
        policy = seat.memory.step(moment, slots)
        values = policy.values.detach().cpu().numpy().copy()
        for row in np.flatnonzero(~np.isfinite(values.max(1))):
            raise ValueError(
                f"The policy is {values[row]} at step {moment.step[row]} of episode "
                f"{moment.episode[row]}: the network gave NaN or infinity, or no action is legal."
            )
        if turn.actions is None:
            actions = agent.head.choose(policy, None if agent.greedy else moment.keys("action"))
        else:
            actions = turn.actions[rows]
        if turn.player == self.player:
            self.force(moment, actions)
            self.recorder.add(moment, actions=actions, policy=values, clock=self.clock[slots])
        return actions

    def force(self, moment: Moment, actions: NDArray[Any]) -> None:
        if self.plan.force is None:
            return
        for row, (episode, step) in enumerate(
            zip(moment.episode.tolist(), moment.step.tolist(), strict=True)
        ):
            script = self.plan.force(episode)
            if step < len(script) and script[step] is not None:
                actions[row] = script[step]
                if not (space := self.agent.world.action_space).contains(actions[row]):
                    raise ValueError(f"The forced action {script[step]!r} is not in {space}.")

    def advance(self, slots: Slots) -> tuple[Slots, bool]:
        """One step of every running episode. Returns the slots that ended, and if any was cut."""
        moves = [(turn, self.act(turn)) for turn in self.driver.turns(slots)]
        rewards, over = self.driver.step(slots, moves)
        for player in rewards.keys() & self.seats.keys():
            self.seats[player].reward[slots] += rewards[player]
        if self.player in rewards:  # what comes before a player's first move counts towards it
            latest = np.maximum(self.seats[self.player].steps[slots] - 1, 0)
            self.recorder.reward(self.episode[slots], latest, np.array(rewards[self.player]))
        self.clock[slots] += 1
        cut = ~over & (self.clock[slots] >= (self.plan.max_steps or MAX_STEPS))
        for slot in slots[over | cut].tolist():
            self.recorder.end(int(self.episode[slot]), self.driver.ending(slot))
            self.episode[slot] = -1
        return slots[over | cut], bool(cut.any())


def run(agent: Agent, driver: Driver, plan: Plan) -> Episodes:
    """Plays every planned episode to its end, starting the next wherever a slot comes free."""
    total, started, was_cut = plan.span.stop, plan.span.start, False
    with ExitStack() as stack:
        stack.callback(driver.close)
        advance = stack.enter_context(
            progress("Playing" if plan.mode == "live" else "Replaying", len(plan.span))
        )
        loop, free = _Loop(agent, driver, plan, stack), np.arange(plan.capacity)
        while True:
            if len(free := free[: total - started]):
                loop.start(free, np.arange(started, started + len(free)))
                started += len(free)
            if not len(slots := np.flatnonzero(loop.episode >= 0)):
                break
            free, cut = loop.advance(slots)
            was_cut |= cut
            if len(free):
                advance(len(free))
        episodes = loop.recorder.finish(plan.mode)
    if was_cut and plan.max_steps is None:
        warnings.warn(
            f"Episodes were cut off at {MAX_STEPS:,} steps; set max_steps=.", stacklevel=3
        )
    return episodes
