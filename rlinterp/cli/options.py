"""The options that commands share, and what is done with them."""

import ast
import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

import rlinterp
from rlinterp.errors import UnknownNameError
from rlinterp.plugins import registry

AgentName = Annotated[str, typer.Argument(help="A name from `rlinterp list`.")]
ConceptName = Annotated[str, typer.Argument(help="One of the agent's concepts.")]
Count = Annotated[int, typer.Option(help="How many episodes to play.")]
Steps = Annotated[int, typer.Option(help="How many gradient steps to take.")]
Seed = Annotated[int, typer.Option(help="Fixes the episodes and the split.")]
Levels = Annotated[str | None, typer.Option(help="A file or folder of levels.")]
Checkpoint = Annotated[Path | None, typer.Option(help="Weights in place of the shipped ones.")]
SiteNames = Annotated[list[str] | None, typer.Option("--site", help="A site or glob; may repeat.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", help="One of the plugin's options, as NAME=VALUE; may repeat."),
]
Store = Annotated[
    Path | None, typer.Option(help="Keep the episodes in this folder, and resume from it.")
]
Workers = Annotated[
    str | None, typer.Option(help="A number of processes, `ray`, or a Ray address.")
]
Save = Annotated[
    list[Path] | None,
    typer.Option(
        "--report",
        "--save",
        help="Write a page (.html), or .csv, .png, .pdf, .svg, .gif or .safetensors; may repeat.",
    ),
]


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise ValueError(f"--set takes NAME=VALUE, not {text!r}.")
    try:
        literal = value.capitalize() if value.lower() in ("true", "false") else value
        return name.replace("-", "_"), ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return name.replace("-", "_"), value


def given(function: Any, what: str, settings: list[str] | None, **options: Any) -> dict[str, Any]:
    """The options that were set, refusing any that the plugin's function does not take."""
    chosen = {name: value for name, value in options.items() if value is not None}
    chosen |= dict(map(_setting, settings or []))
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in chosen.keys() - parameters.keys():
            raise UnknownNameError(f"option of {what} called", name, parameters)
    return chosen


def load(name: str, settings: list[str] | None, paths: list[Path] | None, **options: Any) -> Any:
    check_paths(paths)
    make = registry().find("agents", name).load()
    return rlinterp.load(name, **given(make, name, settings, **options))


def running(seed: int, store: Path | None, workers: str | None) -> dict[str, Any]:
    count = int(workers) if workers and workers.lstrip("-").isdecimal() else workers
    return {"seed": seed, "store": store, "workers": count}


def check_paths(paths: list[Path] | None) -> None:
    """Before the long work, not after it."""
    from rlinterp.report.result import check_suffix

    for path in paths or []:
        check_suffix(path)


def save(result: Any, paths: list[Path] | None) -> None:
    for path in paths or []:
        result.save(path)


def show(result: Any, as_json: bool, paths: list[Path] | None) -> None:
    print(result.table.to_json(orient="records") if as_json else result)
    save(result, paths)
