"""The resumable training run behind ``rlinterp train sokoban-drc``."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlinterp import storage
from rlinterp.errors import UnknownNameError, require_count
from rlinterp.progress import progress
from rlinterp.zoo.drc import DRC, ConvLSTMCell, DRCConfig
from rlinterp.zoo.drc_formats import load_drc, save_drc
from rlinterp.zoo.optimizer import MuonAdam
from rlinterp.zoo.symmetry import TiedWeights
from rlinterp_sokoban.levels import Levels, LevelSource
from rlinterp_sokoban.rules import SIZE, Boards
from rlinterp_sokoban.training.arena import Arena
from rlinterp_sokoban.training.objectives import ActorCritic, Imitation

_STATE_KIND = "a Sokoban training state"
_SAVE_SECONDS = 60
_COMPILE_FROM_STEPS = 50_000


@dataclass(frozen=True)
class Settings:
    """``steps`` of imitation, then ``rl_steps`` of RL. With ``steps=0`` the run is pure RL."""

    steps: int = 5_600_000
    rl_steps: int = 0
    layers: int = 3
    ticks: int = 3
    rate: float = 4e-3
    rl_rate: float = 1e-4
    weight_decay: float = 0.04
    #: The weight of the imitation loss on actions that lead to deadlock.
    safety: float = 4.0
    #: The weight of a penalty on cell states beyond 2, which otherwise drift as counters.
    cell_penalty: float = 0.003
    width: int = 64
    unroll: int = 8
    rl_unroll: int = 20
    snapshot_every: int = 250_000
    seed: int = 0
    #: Stops here, without changing the schedule.
    stop_at: int = 2**62

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if isinstance(getattr(Settings, name), int):
                require_count(
                    name, value, 2**62, least=int(name not in ("steps", "rl_steps", "seed"))
                )

    def rate_at(self, step: int) -> float:
        """Each phase warms up, holds for its first quarter, then falls linearly to zero."""
        peak, length = self.rate, self.steps
        if step >= self.steps:
            peak, length, step = self.rl_rate, self.rl_steps, step - self.steps
        return peak * min((step + 100) / 5000, 1, (1 - step / length) / 0.75)


class _Run:
    """A network, its optimiser, and the folder in which they survive an interruption."""

    def __init__(self, folder: Path, settings: Settings, start: Path | None) -> None:
        self.folder, self.settings = folder, settings
        self.net = DRC(DRCConfig((7, SIZE, SIZE), 5, settings.layers, settings.ticks))
        for name, weight in self.net.named_parameters():
            if weight.ndim == 4 or name.endswith("taps.weight"):
                weight.data *= 2 if weight.ndim == 4 else 0.2  # keeps early activations near 1
        self.tied = TiedWeights(self.net)
        self.optimizer = MuonAdam(
            self.net,
            lambda name: name.endswith(("drive.weight", "recurrent.weight", "linear.weight")),
            settings.weight_decay,
        )
        self.step, self.seconds = 0, 0.0
        if (folder / "state.safetensors").exists():
            self._resume()
        elif start is not None:
            loaded = load_drc(start, (SIZE, SIZE))
            if loaded.config != self.net.config:
                raise ValueError(f"{start} is a {loaded.config}, not a {self.net.config}.")
            self.tied.load_state_dict(loaded.state_dict())

    def _resume(self) -> None:
        tensors, meta = storage.read(self.folder / "state.safetensors", _STATE_KIND)
        for key in ("layers", "ticks", "seed"):
            if meta["settings"][key] != getattr(self.settings, key):
                raise ValueError(
                    f"{self.folder} holds a run with {key}={meta['settings'][key]}. "
                    "Resume it with that, or choose another folder."
                )
        self.net.load_state_dict({name: tensors[name] for name in self.net.state_dict()})
        self.optimizer.load_state_dict(tensors)
        self.step, self.seconds = meta["step"], meta["seconds"]

    def _meta(self) -> dict[str, Any]:
        return {"step": self.step, "seconds": self.seconds, "settings": asdict(self.settings)}

    def export(self, name: str) -> Path:
        save_drc(self.folder / name, self.net.config, self.tied.state_dict(), self._meta())
        return self.folder / name

    def save(self, losses: dict[str, float]) -> None:
        tensors = self.net.state_dict() | self.optimizer.state_dict()
        storage.write(self.folder / "state.safetensors", _STATE_KIND, tensors, self._meta())
        self.export("weights.safetensors")
        with (self.folder / "log.jsonl").open("a") as log:
            print(json.dumps({"step": self.step, "seconds": self.seconds, **losses}), file=log)

    def learn(self, objective: Imitation | ActorCritic, unroll: int, until: int) -> None:
        settings, totals, updates = self.settings, Counter[str](), 0
        bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        clock, stride = time.monotonic(), settings.width * unroll
        with progress(type(objective).__name__, until - self.step) as advance:
            while self.step < until:
                if self.step % settings.snapshot_every < stride:
                    self.export(f"checkpoints/{self.step:09}.safetensors")
                objective.arena.cut_gradients()
                with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                    losses = objective(unroll)
                excess = [(layer.c.float().abs() - 2).relu() for layer in objective.arena.state]
                losses["cells"] = (
                    settings.cell_penalty * torch.stack(excess).square().mean() * len(excess)
                )
                self.net.zero_grad()
                torch.autograd.backward(torch.stack(list(losses.values())).sum())
                self.tied.project(gradients=True)
                torch.nn.utils.clip_grad_norm_(self.net.parameters(), 1.0, error_if_nonfinite=True)
                self.optimizer.step(settings.rate_at(self.step))
                self.step, updates = self.step + stride, updates + 1
                totals.update({name: loss.item() for name, loss in losses.items()})
                advance(stride)
                due = time.monotonic() - clock > _SAVE_SECONDS or self.step >= until
                if due or updates % 10 == 0:
                    self.tied.project(gradients=False)  # Muon rounds to 16 bits, which unties them
                if due:
                    self.seconds = round(self.seconds + time.monotonic() - clock, 1)
                    self.save({name: round(total / updates, 4) for name, total in totals.items()})
                    clock, totals, updates = time.monotonic(), Counter[str](), 0


def train(
    folder: Path, levels: Sequence[LevelSource] = (), checkpoint: Path | None = None, **options: Any
) -> Path:
    """Trains in ``folder``, or resumes there, and returns the path of the weights.

    Each source in ``levels`` gives an equal share of the episodes; with none, levels are
    generated. A new run starts from ``checkpoint``, if given. ``options`` are the fields of
    `Settings`.
    """
    for name in options.keys() - asdict(Settings()).keys():
        raise UnknownNameError("training setting", name, asdict(Settings()))
    settings = Settings(**options)
    sources = [Levels(source) for source in levels or [None]]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        run = _Run(folder, settings, checkpoint)
        rng = np.random.default_rng([settings.seed, run.step])
        torch.manual_seed(int(rng.integers(2**62)))

        def draw() -> Boards:
            return sources[rng.integers(len(sources))].get(int(rng.integers(2**62)))

        total = min(settings.steps + settings.rl_steps, settings.stop_at)
        if total - run.step >= _COMPILE_FROM_STEPS and shutil.which("g++"):
            for module in run.net.modules():
                if isinstance(module, ConvLSTMCell):
                    module.compile(dynamic=False)
        if run.step < min(settings.steps, total):
            imitation = Imitation(Arena(run.net, draw, settings.width), settings.safety)
            run.learn(imitation, settings.unroll, min(settings.steps, total))
            run.export("imitation.safetensors")
        if run.step < total:
            run.learn(ActorCritic(Arena(run.net, draw, settings.width)), settings.rl_unroll, total)
    return run.export("weights.safetensors")
