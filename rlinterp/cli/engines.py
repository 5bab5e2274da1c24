"""Commands that run an engine or a study, and show its result."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import rlinterp
from rlinterp.cli import options as o
from rlinterp.plugins import registry

app = typer.Typer()


@app.command()
def evaluate(
    agent: o.AgentName,
    episodes: o.Count = 100,
    levels: o.Levels = None,
    checkpoint: o.Checkpoint = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    store: o.Store = None,
    workers: o.Workers = None,
    save: o.Save = None,
    as_json: o.Json = False,
) -> None:
    """Play episodes, and print the mean return and the success rate."""
    loaded = o.load(agent, settings, save, checkpoint=checkpoint, levels=levels)
    result = rlinterp.evaluate(loaded, episodes, **o.running(seed, store, workers))
    means = {"episodes": episodes, **{key: result.means.get(key) for key in ("return", "success")}}
    print(json.dumps(means) if as_json else result.summary())
    o.save(result, save)


@app.command()
def probe(
    agent: o.AgentName,
    concept: o.ConceptName,
    episodes: o.Count = 500,
    sites: o.SiteNames = None,
    size: Annotated[int, typer.Option(help="The side of a per-square probe's window.")] = 1,
    mlp: Annotated[
        bool, typer.Option("--mlp", help="Fit a small MLP, not a linear probe.")
    ] = False,
    boards: Annotated[
        Path | None, typer.Option(help="Draw the decoded labels to this picture.")
    ] = None,
    levels: o.Levels = None,
    checkpoint: o.Checkpoint = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    store: o.Store = None,
    workers: o.Workers = None,
    save: o.Save = None,
    as_json: o.Json = False,
) -> None:
    """Say whether a concept is represented, beside five controls."""
    from rlinterp.report.result import PICTURES, check_suffix, save_figure

    if boards:
        check_suffix(boards, PICTURES)
    loaded = o.load(agent, settings, save, checkpoint=checkpoint, levels=levels)
    options = {"size": size, "model": "mlp" if mlp else "linear", **o.running(seed, store, workers)}
    result = rlinterp.probe(loaded, concept, sites=sites or None, episodes=episodes, **options)
    o.show(result, as_json, save)
    if boards:
        save_figure(result.plot_boards(), boards)


@app.command()
def investigate(
    agent: o.AgentName,
    concept: o.ConceptName,
    episodes: o.Count = 500,
    sites: o.SiteNames = None,
    levels: o.Levels = None,
    checkpoint: o.Checkpoint = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    store: o.Store = None,
    workers: o.Workers = None,
    save: o.Save = None,
    as_json: o.Json = False,
) -> None:
    """Say whether a concept is represented, when it forms and whether it is used."""
    loaded = o.load(agent, settings, save, checkpoint=checkpoint, levels=levels)
    options = {"sites": sites or None, "episodes": episodes, **o.running(seed, store, workers)}
    o.show(rlinterp.investigate(loaded, concept, **options), as_json, save)


@app.command()
def sae(
    agent: o.AgentName,
    site: Annotated[str | None, typer.Option(help="By default the largest state leaf.")] = None,
    kind: Annotated[str, typer.Option(help="topk, batchtopk, jumprelu or relu.")] = "topk",
    latents: Annotated[int | None, typer.Option(help="By default 16 for each unit.")] = None,
    active: Annotated[int, typer.Option(help="Active latents for each vector.")] = 16,
    steps: o.Steps = 1500,
    episodes: o.Count = 200,
    levels: o.Levels = None,
    checkpoint: o.Checkpoint = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    store: o.Store = None,
    workers: o.Workers = None,
    save: o.Save = None,
    as_json: o.Json = False,
) -> None:
    """Train a sparse autoencoder of a site, and judge it on held-out episodes and in play."""
    loaded = o.load(agent, settings, save, checkpoint=checkpoint, levels=levels)
    options: Any = {"kind": kind, "latents": latents, "active": active, "steps": steps}
    o.show(
        rlinterp.train_sae(
            loaded, site, episodes=episodes, **options, **o.running(seed, store, workers)
        ),
        as_json,
        save,
    )


@app.command()
def circuit(
    agent: o.AgentName,
    tolerance: Annotated[float | None, typer.Option(help="The loss of return to accept.")] = None,
    units: Annotated[bool, typer.Option("--units", help="Mask units, not single weights.")] = False,
    steps: o.Steps = 600,
    episodes: o.Count = 300,
    levels: o.Levels = None,
    checkpoint: o.Checkpoint = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    store: o.Store = None,
    workers: o.Workers = None,
    save: o.Save = None,
    as_json: o.Json = False,
) -> None:
    """Find the fewest weights or units that keep the agent's return."""
    loaded = o.load(agent, settings, save, checkpoint=checkpoint, levels=levels)
    options: Any = {
        "tolerance": tolerance,
        "level": "units" if units else "weights",
        "steps": steps,
    }
    o.show(
        rlinterp.find_circuit(
            loaded, episodes=episodes, **options, **o.running(seed, store, workers)
        ),
        as_json,
        save,
    )


@app.command()
def study(
    name: Annotated[str, typer.Argument(help="A study from `rlinterp list`.")],
    full: Annotated[bool, typer.Option("--full", help="Use the paper's sizes.")] = False,
    data: Annotated[Path | None, typer.Option(help="A folder of outside test data.")] = None,
    checkpoint: o.Checkpoint = None,
    part: Annotated[list[str] | None, typer.Option(help="Run only this part; may repeat.")] = None,
    settings: o.Settings = None,
    save: o.Save = None,
    as_json: o.Json = False,
) -> None:
    """Rerun a paper's experiments, and set each figure beside the published one."""
    o.check_paths(save)
    run = registry().find("studies", name).load()
    options = o.given(run, name, settings, data=data, checkpoint=checkpoint, parts=part or None)
    o.show(run(full=full, **options), as_json, save)
