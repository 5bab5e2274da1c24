"""The one training loop: it logs, keeps snapshots, and resumes after an interruption."""

import json
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlinterp import storage
from rlinterp.errors import UnknownNameError, require_count
from rlinterp.progress import progress
from rlinterp.zoo.optimizer import optimizer_tensors, restore_optimizers

_SAVE_SECONDS = 30


@dataclass(frozen=True)
class RunSettings:
    """What every trainer's settings have. Steps are steps of the environment."""

    #: The settings that a resumed run must share with its folder.
    FIXED: ClassVar[tuple[str, ...]] = ("seed",)
    MAY_BE_ZERO: ClassVar[tuple[str, ...]] = ("steps", "seed")

    steps: int = 1_000_000
    snapshot_every: int = 250_000
    seed: int = 0
    #: Stops here, without changing the schedule.
    stop_at: int = 2**62

    def __post_init__(self) -> None:
        for field in fields(self):
            if type(field.default) is int:
                least = int(field.name not in self.MAY_BE_ZERO)
                require_count(field.name, getattr(self, field.name), 2**62, least)
            elif not isinstance(value := getattr(self, field.name), int | float):
                raise ValueError(f"{field.name} must be a number, or true or false, not {value!r}.")

    @classmethod
    def of(cls, options: Mapping[str, Any], **defaults: Any) -> Self:
        known = [field.name for field in fields(cls)]
        for name in options.keys() - {*known}:
            raise UnknownNameError("training setting", name, known)
        return cls(**{**defaults, **options})

    @property
    def total(self) -> int:
        return self.steps


class Trainer(ABC):
    """A network and its optimisers. ``step`` counts the environment steps so far."""

    #: Names the file of a run in progress, so that it is not resumed as another agent's.
    kind: str
    net: nn.Module
    optimizers: dict[str, torch.optim.Optimizer]
    step = 0

    @abstractmethod
    def begin(self, rng: np.random.Generator) -> None:
        """Sets up play, once the weights and ``step`` are those to go on from."""

    @abstractmethod
    def update(self) -> Mapping[str, Tensor | float]:
        """Plays, learns and advances ``step``. Returns figures for the log."""

    @abstractmethod
    def export(self, path: Path, training: Any) -> None:
        """Writes a checkpoint."""

    def start_from(self, checkpoint: Path) -> None:
        raise ValueError("This trainer starts from random weights, and takes no checkpoint.")

    def milestone(self) -> str | None:
        """A name under which to keep the weights as they are now, such as at a phase's end."""
        return None


class _Run:
    def __init__(self, folder: Path, settings: RunSettings, trainer: Trainer) -> None:
        self.folder, self.settings, self.trainer, self.seconds = folder, settings, trainer, 0.0
        self.state = folder / "state.safetensors"

    def resume(self) -> None:
        tensors, meta = storage.read(self.state, self.trainer.kind)
        for key in self.settings.FIXED:
            held = meta["settings"].get(key, getattr(type(self.settings), key))
            if held != getattr(self.settings, key):
                raise ValueError(
                    f"{self.folder} holds a run with {key}={held}. "
                    "Resume it with that, or choose another folder."
                )
        net = self.trainer.net
        net.load_state_dict({name: tensors[name] for name in net.state_dict() if name in tensors})
        restore_optimizers(self.trainer.optimizers, tensors)
        self.trainer.step, self.seconds = meta["step"], meta["seconds"]

    def meta(self) -> dict[str, Any]:
        settings = asdict(self.settings)
        return {"step": self.trainer.step, "seconds": self.seconds, "settings": settings}

    def export(self, name: str) -> Path:
        self.trainer.export(path := self.folder / f"{name}.safetensors", self.meta())
        return path

    def save(self, figures: Mapping[str, float]) -> None:
        self.export("weights")
        tensors = self.trainer.net.state_dict() | optimizer_tensors(self.trainer.optimizers)
        storage.write(self.state, self.trainer.kind, tensors, self.meta())
        with (self.folder / "log.jsonl").open("a") as log:
            entry = {"step": self.trainer.step, "seconds": self.seconds, **figures}
            print(json.dumps(entry), file=log)

    def learn(self, until: int) -> None:
        trainer, every = self.trainer, self.settings.snapshot_every
        clock, totals, counts = time.monotonic(), Counter[str](), Counter[str]()
        before = trainer.step - 1
        with progress("Training", until - trainer.step) as advance:
            while trainer.step < until:
                if trainer.step // every > before // every:
                    self.export(f"checkpoints/{trainer.step:09}")
                before, figures = trainer.step, trainer.update()
                for name, figure in figures.items():
                    totals[name] += torch.as_tensor(figure).item()  # type: ignore[assignment]
                    counts[name] += 1
                advance(trainer.step - before)
                milestone, spent = trainer.milestone(), time.monotonic() - clock
                if milestone or spent > _SAVE_SECONDS or trainer.step >= until:
                    self.seconds = round(self.seconds + spent, 1)
                    self.save({name: round(totals[name] / n, 4) for name, n in counts.items()})
                    clock, totals, counts = time.monotonic(), Counter[str](), Counter[str]()
                if milestone:
                    self.export(milestone)


def train(
    folder: storage.PathLike,
    settings: RunSettings,
    make: Callable[[], Trainer],
    checkpoint: Path | None = None,
) -> Path:
    """Trains in ``folder``, or resumes there, and returns the path of the weights.

    A new run starts from ``checkpoint``, if given. Episodes in progress are not saved.
    """
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        run = _Run(Path(folder), settings, make())
        if run.state.exists():
            run.resume()
        elif checkpoint is not None:
            run.trainer.start_from(checkpoint)
        rng = np.random.default_rng([settings.seed, run.trainer.step])
        torch.manual_seed(int(rng.integers(2**62)))
        if run.trainer.step < (until := min(settings.total, settings.stop_at)):
            run.trainer.begin(rng)
            run.learn(until)
        return run.export("weights")
