"""The ``rlinterp`` command. Heavy imports wait until a command needs them."""

import ast
import inspect
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import rlinterp
from rlinterp.errors import UnknownNameError
from rlinterp.plugins import registry

app = typer.Typer(
    help="Open up any recurrent RL agent.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

AgentName = Annotated[str, typer.Argument(help="A name from `rlinterp list`.")]
ConceptName = Annotated[str, typer.Argument(help="One of the agent's concepts.")]
Count = Annotated[int, typer.Option(help="How many episodes to play.")]
Seed = Annotated[int, typer.Option(help="Fixes the episodes and the split.")]
Levels = Annotated[str | None, typer.Option(help="A file or folder of levels.")]
Checkpoint = Annotated[Path | None, typer.Option(help="Weights in place of the shipped ones.")]
SiteNames = Annotated[list[str] | None, typer.Option("--site", help="A site or glob; may repeat.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Save = Annotated[
    list[Path] | None,
    typer.Option("--save", help="Write .html, .csv, .png, .pdf, .svg or .safetensors; may repeat."),
]


def _given(function: Any, what: str, **options: Any) -> dict[str, Any]:
    """The options that were set, refusing any that the plugin's function does not take."""
    given = {name: value for name, value in options.items() if value is not None}
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in given.keys() - parameters.keys():
            raise UnknownNameError(f"option of {what} called", name, parameters)
    return given


def _load(name: str, **options: Any) -> Any:
    return rlinterp.load(name, **_given(registry().find("agents", name).load(), name, **options))


def _check_paths(paths: list[Path] | None) -> None:
    """Before the long work, not after it."""
    from rlinterp.report.result import check_suffix

    for path in paths or []:
        check_suffix(path)


def _show(result: Any, as_json: bool, paths: list[Path] | None) -> None:
    print(result.table.to_json(orient="records") if as_json else result)
    for path in paths or []:
        result.save(path)


@app.command("list")
def list_(as_json: Json = False) -> None:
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
            print(f"  {concept.name:<26}{concept.summary}")
    for study in studies:
        print(f"study {study.name}: {study.summary}")
    if missing:
        print(f"missing extras: {', '.join(missing)}")


@app.command()
def evaluate(
    agent: AgentName,
    episodes: Count = 100,
    levels: Levels = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Play episodes, and print the mean return and the success rate."""
    played = rlinterp.collect(
        _load(agent, checkpoint=checkpoint, levels=levels), episodes, sites=[], seed=seed
    )
    success = None if played.successes is None else float(played.successes.mean())
    mean = float(played.returns.mean())
    if as_json:
        print(json.dumps({"episodes": len(played), "return": mean, "success": success}))
    else:
        print(
            f"{len(played)} episodes: return {mean:.3f}"
            + ("" if success is None else f", success {success:.1%}")
        )


@app.command()
def probe(
    agent: AgentName,
    concept: ConceptName,
    episodes: Count = 500,
    levels: Levels = None,
    checkpoint: Checkpoint = None,
    sites: SiteNames = None,
    size: Annotated[int, typer.Option(help="The side of a per-square probe's window.")] = 1,
    mlp: Annotated[
        bool, typer.Option("--mlp", help="Fit a small MLP, not a linear probe.")
    ] = False,
    boards: Annotated[
        Path | None, typer.Option(help="Draw the decoded labels to this picture.")
    ] = None,
    seed: Seed = 0,
    save: Save = None,
    as_json: Json = False,
) -> None:
    """Say whether a concept is represented, beside five controls."""
    from rlinterp.report.result import PICTURES, check_suffix, save_figure

    _check_paths(save)
    if boards:
        check_suffix(boards, PICTURES)
    loaded = _load(agent, checkpoint=checkpoint, levels=levels)
    result = rlinterp.probe(
        loaded,
        concept,
        sites=sites or None,
        episodes=episodes,
        seed=seed,
        size=size,
        model="mlp" if mlp else "linear",
    )
    _show(result, as_json, save)
    if boards:
        save_figure(result.plot_boards(), boards)


@app.command()
def investigate(
    agent: AgentName,
    concept: ConceptName,
    episodes: Count = 500,
    levels: Levels = None,
    checkpoint: Checkpoint = None,
    sites: SiteNames = None,
    seed: Seed = 0,
    save: Save = None,
    as_json: Json = False,
) -> None:
    """Say whether a concept is represented, when it forms and whether it is used."""
    _check_paths(save)
    loaded = _load(agent, checkpoint=checkpoint, levels=levels)
    _show(
        rlinterp.investigate(loaded, concept, sites=sites or None, episodes=episodes, seed=seed),
        as_json,
        save,
    )


@app.command()
def study(
    name: Annotated[str, typer.Argument(help="A study from `rlinterp list`.")],
    full: Annotated[bool, typer.Option("--full", help="Use the paper's sizes.")] = False,
    data: Annotated[Path | None, typer.Option(help="A folder of outside test data.")] = None,
    checkpoint: Checkpoint = None,
    part: Annotated[list[str] | None, typer.Option(help="Run only this part; may repeat.")] = None,
    save: Save = None,
    as_json: Json = False,
) -> None:
    """Rerun a paper's experiments, and set each figure beside the published one."""
    _check_paths(save)
    run = registry().find("studies", name).load()
    _show(
        run(full=full, **_given(run, name, data=data, checkpoint=checkpoint, parts=part or None)),
        as_json,
        save,
    )


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise ValueError(f"--set takes NAME=VALUE, not {text!r}.")
    try:
        literal = value.capitalize() if value.lower() in ("true", "false") else value
        return name.replace("-", "_"), ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value


@app.command()
def train(
    agent: AgentName,
    out: Annotated[
        Path | None, typer.Option(help="The run's folder; by default runs/AGENT.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The length of the run, in steps.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Weights to start a new run from.")
    ] = None,
    levels: Annotated[list[str] | None, typer.Option(help="Training levels; may repeat.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="NAME=VALUE; may repeat.")
    ] = None,
) -> None:
    """Train an agent. Run it again with the same folder to resume."""
    entry = registry().find("agents", agent)
    if entry.train is None:
        raise ValueError(f"{agent} has no trainer.")
    run = entry.load(entry.train)
    options = {"steps": steps, "levels": levels or None, "checkpoint": checkpoint}
    options |= dict(map(_setting, settings or []))
    print(run(out or Path("runs", agent), **_given(run, agent, **options)))


@app.command()
def check(agent: AgentName, levels: Levels = None, checkpoint: Checkpoint = None) -> None:
    """Check that memory is carried and reset, and that batches agree with single runs."""
    for line in rlinterp.check_agent(_load(agent, checkpoint=checkpoint, levels=levels)):
        print(f"ok: {line}")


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


def main() -> None:
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        sys.exit(f"rlinterp: {error}")
