"""A folder of episodes: a manifest, and shards that are each whole Episodes."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlinterp import codec, storage, trees
from rlinterp.rollout.disk import DiskArray, Scratch, Shard
from rlinterp.rollout.episodes import Episodes, Ints
from rlinterp.rollout.joining import join

_KIND, _MANIFEST = "an episode store", "store.safetensors"
_SHARD = r"(\d{7})-(\d{7})-[0-9a-f]{8}\.safetensors"
#: What a write that was interrupted leaves behind.
_UNFINISHED = r"\.(\d{7}-\d{7}\.safetensors|[0-9a-f]{32}\.safetensors|tmp\w{6})"


class Store:
    """A shard appears whole or not at all, so the folder itself is the record of what is done."""

    def __init__(self, folder: storage.PathLike, scratch: Scratch | None = None) -> None:
        self.folder, self._scratch = Path(folder).expanduser(), scratch
        named = (re.fullmatch(_SHARD, path.name) for path in sorted(self.folder.glob("*")))
        self.shards = {
            range(int(m[1]), int(m[2])): Shard(self.folder / m[0], scratch) for m in named if m
        }

    def manifest(self) -> tuple[Ints, dict[str, Any]]:
        if not (path := self.folder / _MANIFEST).exists():
            raise FileNotFoundError(f"{self.folder} is not a store: it has no {_MANIFEST}.")
        tensors, meta = storage.read(path, _KIND)
        return tensors["seeds"].numpy().copy(), meta

    def claim(self, seeds: Ints, identity: dict[str, Any]) -> None:
        """Starts a store, or checks that this one holds the same collection, or the start of it."""
        if self.shards:
            held, meta = self.manifest()
            differing = [key for key, value in identity.items() if meta.get(key) != value]
            done = max(span.stop for span in self.shards)
            if differing or not np.array_equal(held[:done], seeds[:done]):
                raise self.mismatch(
                    f"other {differing[0]}" if differing else "other seeds, or more"
                )
        for path in self.folder.glob(".*"):
            if re.fullmatch(_UNFINISHED, path.name):
                path.unlink()
        storage.write(self.folder / _MANIFEST, _KIND, {"seeds": torch.tensor(seeds)}, identity)

    def mismatch(self, what: str) -> ValueError:
        return ValueError(f"{self.folder} holds episodes with {what}. Collect into another folder.")

    def add(self, span: range, episodes: Episodes) -> None:
        name = f"{span.start:07}-{span.stop:07}"
        self.shards[span] = Shard.write(self.folder, name, episodes.save, self._scratch)

    def part(self, span: range) -> Episodes:
        return codec.load_file(self.shards[span].checked())

    def episodes(self) -> Episodes:
        seeds, meta = self.manifest()
        spans = sorted(self.shards, key=lambda span: span.start)
        if [0, *(span.stop for span in spans)] != [*(span.start for span in spans), len(seeds)]:
            raise ValueError(
                f"{self.folder} has {sum(map(len, spans))} of its {len(seeds)} episodes. "
                "Run the same collect again to finish it."
            )
        parts, tensors = [], []
        for span in spans:
            part, names = codec.load_named(self.shards[span].checked())
            tensors.append(
                {key: (self.shards[span], names[id(x)]) for key, x in part.activations.items()}
            )
            # Copies, so that no file stays open.
            parts.append(trees.map_leaves(_copied, replace(part, activations={})))
        lengths = [len(part.actions) for part in parts]
        order = np.arange(sum(lengths))
        arrays: Any = {
            key: DiskArray([own[key] for own in tensors], lengths, order) for key in tensors[0]
        }
        return replace(join(parts, meta["concepts"]), activations=arrays)


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def open_store(folder: storage.PathLike) -> Episodes:
    """The episodes that ``collect(store=folder)`` wrote, without their agent.

    Every shard is checked. Activations stay on disk, and are read as they are needed.
    """
    return Store(folder).episodes()
