"""``rlinterp study pacman-planning``: reads the route from the cell states, and steers it."""

from typing import Any

import rlinterp
from rlinterp import Agent, Episode, Episodes
from rlinterp.intervals import Resampler
from rlinterp.report.study import Findings
from rlinterp.storage import PathLike
from rlinterp_pacman import rules
from rlinterp_pacman.baselines import PLAYERS, baseline
from rlinterp_pacman.concepts import DIRECTIONS

_ROUTE, _DETOUR, _DOSES = "agent_approach_direction_16", 3, (8, 16, 32, 64, 128)


def _other_route(episode: Episode) -> list[tuple[int, int]] | None:
    """The actions and squares of a short route that starts another way than the agent did."""
    wall, start = (
        episode.observations[0, 0].ravel(),
        int(episode.observations[0, rules.AGENT_CHANNEL].argmax()),
    )
    taken, routes = rules.destination(wall, start, episode.actions[0]), [[(0, start)]]
    for _ in range(_DETOUR):
        onward = [
            [*r, (a, rules.destination(wall, r[-1][1], a))] for r in routes for a in range(1, 5)
        ]
        routes = [r for r in onward if r[-1][1] not in {taken, *(square for _, square in r[:-1])}]
    return routes[episode.seed % len(routes)][1:] if routes else None


def _steering(found: Findings, agent: Agent, played: Episodes, count: int) -> None:
    starts = rlinterp.collect(agent, count, sites=[], seed=2, max_steps=1)
    routes = {e.seed: route for e in starts if (route := _other_route(e))}
    candidates = {}
    for site in played.sites:
        arrows = rlinterp.direction(played, _ROUTE, sites=site).with_norm()
        candidates[site] = [
            [
                arrows.add(
                    DIRECTIONS[action], squares=[divmod(square, rules.SIZE)], steps=range(i + 1)
                )
                for i, (action, square) in enumerate(route)
            ]
            for route in routes.values()
        ]

    def followed(episode: Episode) -> bool:
        return episode.actions.tolist() == [action for action, _ in routes[episode.seed]]

    result = rlinterp.steer(
        agent, candidates, followed, doses=_DOSES, episodes=[*routes], max_steps=_DETOUR
    )
    for suffix, source in (("", "edit"), ("_random", "random"), ("_unedited", "none")):
        found.copy(
            f"route_steering{suffix}", result.row(source), "success", result.provenance["episodes"]
        )
    found.notes.append(
        f"Steering draws arrows on a {_DETOUR}-step route that the agent did not take, and "
        f"succeeds if it follows all of it. Chosen on other mazes: {result.best_edit} at norm "
        f"{result.best_dose:g}."
    )
    found.drawings.append(result.plot)
    found.films += result.films


def run(
    full: bool = False,
    checkpoint: PathLike | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
) -> rlinterp.Study:
    found, agent = Findings(), rlinterp.load("pacman-drc", checkpoint=checkpoint)
    cells = [site for site in agent.state_sites if site.endswith(".c")]
    played = rlinterp.collect(
        agent, episodes or (300 if full else 100), sites=cells, seed=1, max_steps=max_steps
    )
    returns = {
        name: rlinterp.collect(baseline(name), played.seeds, max_steps=max_steps).returns
        for name in PLAYERS
    }
    ratio = Resampler(played.seeds).ratio(played.returns, returns["random"])
    found.report("return_over_random", ratio)
    found.mean("return", played.returns)
    for name, own in returns.items():
        found.mean(f"return_{name}", own)
    for name, concept in (
        ("approach", _ROUTE),
        ("approach_binary", "agent_approach_16"),
        ("ghost", "ghost_approach_8"),
    ):
        sites: Any = cells
        for size in (1, 3):
            result = rlinterp.probe(played, concept, sites=sites, size=size, controls="basic")
            sites, suffix = result.best_site, "_3x3" * (size == 3)
            found.probe(f"{name}_f1{suffix}", result, ("observation",))
            found.copy(
                f"{name}_f1{suffix}_gain", result.gains["observation"], "gain", result.test_episodes
            )
            if concept == _ROUTE:
                found.drawings.append(result.plot_boards)
                found.films = [*result.films]
    _steering(found, agent, played, 2 * len(played))
    return found.study("Planning in Mini PacMan (Bush et al., 2025, Appendix H).", played, 1)
