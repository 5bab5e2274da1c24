"""Levels for interventions, with the squares to steer at and what counts as success."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlinterp import Direction, Edit, Episode, Seen
from rlinterp_sokoban.concepts import DIRECTIONS, boards_of
from rlinterp_sokoban.level_files import parse_board
from rlinterp_sokoban.rules import BOX, IS_AGENT, IS_BOX, OFFSETS, SIZE, Boards, Square

#: A square, and the direction of travel to suggest there.
Hint = tuple[Square, int]


def _seen(codes: Any, square: Square) -> Seen:
    mask = np.zeros((7, SIZE, SIZE), bool)
    mask[:, *square] = codes
    return Seen(mask)


@dataclass(frozen=True)
class Puzzle:
    """A Shortcut level has one hint, a short route and a square that must stay untouched. A Cutoff
    level has both hints, and only needs solving.
    """

    board: Boards
    agent_hint: Hint | None = None
    box_hint: Hint | None = None
    short_route: tuple[Square, ...] = ()
    fail_square: Square | None = None
    #: The actions of a shortest solution that counts as success. Generated levels only.
    solution: tuple[int, ...] = ()
    #: Shared by the symmetries of one level.
    layout: int = 0

    def image(self, symmetry: int) -> "Puzzle":
        """One of the eight rotations and reflections."""

        def turn(square: Any, edge: int = SIZE - 1) -> Square:
            row, column = square[0], edge - square[1] if symmetry >= 4 else square[1]
            for _ in range(symmetry % 4):
                row, column = column, edge - row
            return row, column

        actions = [OFFSETS.index(turn(offset, 0)) for offset in OFFSETS]
        board = self.board[:, ::-1] if symmetry >= 4 else self.board
        return replace(
            self,
            board=np.rot90(board, -symmetry).copy(),
            agent_hint=self.agent_hint and (turn(self.agent_hint[0]), actions[self.agent_hint[1]]),
            box_hint=self.box_hint and (turn(self.box_hint[0]), actions[self.box_hint[1]]),
            short_route=tuple(map(turn, self.short_route)),
            fail_square=self.fail_square and turn(self.fail_square),
            solution=tuple(actions[action] for action in self.solution),
        )

    def edits(self, direction: Direction, dose: float = 1.0) -> list[Edit]:
        """The paper's intervention: "never" on the short route, and one arrow until it is used."""
        hint = self.box_hint if direction.concept.startswith("box") else self.agent_hint
        assert hint is not None
        until = _seen(~IS_BOX, self.box_hint[0]) if self.box_hint else _seen(IS_AGENT, hint[0])
        arrow = direction.add(DIRECTIONS[hint[1]], dose, [hint[0]], until=until)
        return (
            [arrow, direction.add("never", dose, self.short_route)] if self.short_route else [arrow]
        )

    def succeeded(self, episode: Episode) -> bool:
        if self.fail_square is None or not episode.terminated:
            return episode.terminated
        there = boards_of(episode)[:, *self.fail_square]
        return not (there == BOX if self.box_hint else IS_AGENT[there]).any()


def read_authors(path: Path, corridor_length: int | None = None) -> list[Puzzle]:
    """Bush et al.'s levels of one kind, from a JSON file, each in its eight symmetries."""

    def inside(square: list[int]) -> Square:
        return square[0] - 1, square[1] - 1

    def hint(entry: Any) -> Hint | None:
        return entry and (inside(entry["square"]), DIRECTIONS.index(entry["direction"]))

    puzzles: list[Puzzle] = []
    for level in json.loads(path.read_bytes())["levels"]:
        if level.get("corridor_length") != corridor_length:
            continue
        hints = {who: level.get(f"{who}_directional") for who in ("agent", "box")}
        if "directional" in level:
            hints["box" if "box_start" in level else "agent"] = level["directional"][0]
        puzzle = Puzzle(
            parse_board(level["board"], f"{path}, level {level['id']},"),
            hint(hints["agent"]),
            hint(hints["box"]),
            tuple(map(inside, level.get("short_route", ()))),
            inside(level["fail_square"]) if "fail_square" in level else None,
            layout=level["id"],
        )
        puzzles += map(puzzle.image, range(8))
    return puzzles
