"""Gets every engine its episodes, labelled and recorded, from an agent or from given Episodes."""

from typing import Any

from rlinterp.agents.agent import Agent
from rlinterp.concepts.concept import ConceptLike, as_concept
from rlinterp.hooks.sites import find_call
from rlinterp.rollout.collecting import Sites, collect, with_labels, with_sites
from rlinterp.rollout.episodes import Episodes

_CHANGE_PLAY = ("edits", "hooks", "force", "memoryless", "max_steps")


def default_sites(agent: Agent) -> list[str]:
    """The state leaves; for an agent without memory, the outputs of its innermost modules."""
    modules = agent.anatomy.modules
    inner = [s for s in agent.sites if s in modules and not any(modules[s].children())]
    return agent.state_sites or inner


def recorded(
    subject: Agent | Episodes, sites: Sites, episodes: Any, **options: Any
) -> tuple[Episodes, dict[str, str]]:
    """Episodes with activations, and each site's recorded key."""
    for name in _CHANGE_PLAY if isinstance(subject, Episodes) else ():
        if options.get(name):
            raise ValueError(f"These episodes are already played: pass {name}= to collect.")
    if isinstance(subject, Episodes) and (
        (sites is None and subject.sites) or subject.agent is None
    ):
        if sites is None and not subject.sites:
            raise ValueError(
                "These episodes hold no activations: use rlinterp.replay(agent, episodes)."
            )
        names = (
            subject.sites if sites is None else [sites] if isinstance(sites, str) else list(sites)
        )
        return subject, {name: find_call(name, subject.activations) for name in names}
    agent = subject if isinstance(subject, Agent) else subject.agent
    if not isinstance(agent, Agent):
        raise TypeError(
            f"Expected an Agent or Episodes, not {type(subject).__name__}: see rlinterp.wrap."
        )
    names = default_sites(agent) if sites is None else agent.anatomy.select(sites)
    if not names:
        raise ValueError("There is no site to probe: name some from agent.sites.")
    keys = {name: agent.anatomy.last_call(name) for name in names}
    if isinstance(subject, Episodes):
        return with_sites(subject, list(keys.values())), keys
    return collect(agent, episodes, sites=keys.values(), **options), keys


def gather(
    subject: Agent | Episodes, concept: ConceptLike, sites: Sites, episodes: Any, **options: Any
) -> tuple[Episodes, str, dict[str, str]]:
    """Episodes with labels and activations, the labels' name, and each site's recorded key."""
    if isinstance(subject, Agent):
        labeler = as_concept(concept, subject.concepts)
        concept, options = labeler.name, options | {"concepts": [labeler]}
    played, keys = recorded(subject, sites, episodes, **options)
    return *with_labels(played, concept), keys
