"""Commands that list, train, check and start plugins."""

import inspect
import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import rlinterp
from rlinterp.cli import options as o
from rlinterp.plugins import registry

app = typer.Typer()


@app.command("list")
def list_(as_json: o.Json = False) -> None:
    """List agents, their concepts, studies, and the extras that are not installed."""
    plugins = registry()
    agents, studies = plugins.entries("agents"), plugins.entries("studies")
    concepts = {agent.name: plugins.entries("concepts", agent=agent.name) for agent in agents}
    missing = sorted({entry.extra or entry.name for entry in agents + studies if entry.missing})
    if as_json:
        listing = {
            "agents": [agent.name for agent in agents],
            "concepts": {name: [entry.name for entry in own] for name, own in concepts.items()},
            "studies": [study.name for study in studies],
            "missing_extras": missing,
            "broken_plugins": plugins.failures,
        }
        print(json.dumps(listing))
        return
    for agent in agents:
        print(f"agent {agent.name}: {agent.summary}")
        for concept in concepts[agent.name]:
            print(f"  {concept.name:<29}{concept.summary}")
    for study in studies:
        print(f"study {study.name}: {study.summary}")
    if missing:
        print(f"missing extras: {', '.join(missing)}")


@app.command()
def train(
    agent: o.AgentName,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder; by default runs/AGENT.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The length of the run, in steps.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Weights to start a new run from.")
    ] = None,
    levels: Annotated[list[str] | None, typer.Option(help="Training levels; may repeat.")] = None,
    settings: o.Settings = None,
    save: o.Save = None,
) -> None:
    """Train an agent. Run it again with the same folder to resume. A report shows it at play."""
    o.check_paths(save)
    entry = registry().find("agents", agent)
    if entry.train is None:
        raise ValueError(f"{agent} has no trainer.")
    run = entry.load(entry.train)
    options = o.given(
        run, agent, settings, steps=steps, levels=levels or None, checkpoint=checkpoint
    )
    print(weights := run(out or Path("runs", agent), **options))
    if save:
        shared = options.keys() & inspect.signature(entry.load()).parameters.keys() - {"levels"}
        trained = rlinterp.load(
            agent, **{name: options[name] for name in shared} | {"checkpoint": weights}
        )
        o.save(rlinterp.evaluate(trained), save)


@app.command()
def check(
    agent: o.AgentName,
    levels: o.Levels = None,
    checkpoint: o.Checkpoint = None,
    settings: o.Settings = None,
    save: o.Save = None,
) -> None:
    """Check that memory is carried and reset, and that batches agree with single runs."""
    loaded = o.load(agent, settings, save, checkpoint=checkpoint, levels=levels)
    lines = [f"ok: {line}" for line in rlinterp.check_agent(loaded)]
    print(*lines, sep="\n")
    if save:
        o.save(replace(rlinterp.evaluate(loaded, 8), notes=lines), save)


@app.command("new-plugin")
def new_plugin(
    name: Annotated[str, typer.Argument(help="Lower-case words joined by hyphens.")],
    into: Annotated[Path, typer.Option(help="Where to make the package's folder.")] = Path(),
) -> None:
    """Write a working plugin package, with a test, to start from."""
    from rlinterp.scaffold import write_plugin

    folder = write_plugin(name, into)
    print(
        f"Wrote {folder}. Try it:\n  pip install -e {folder.resolve()}\n  rlinterp probe {name} cue"
    )
