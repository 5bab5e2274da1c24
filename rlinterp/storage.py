"""The one file format: safetensors, with a kind, a version and JSON in its header."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path that becomes ``path`` only if the block finishes."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        temporary.touch()
        mode = temporary.stat().st_mode
        yield temporary
        temporary.chmod(mode)  # safetensors leaves a file that only its owner can read
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write(path: PathLike, kind: str, tensors: Mapping[str, Tensor], meta: Any) -> None:
    """Atomically writes tensors and JSON-serialisable ``meta`` as a file of the given kind."""
    header = {"rlinterp": json.dumps({"kind": kind, "version": FORMAT_VERSION, "meta": meta})}
    # safetensors refuses tensors that share memory, so each gets its own.
    packed = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    with replacing(path) as temporary:
        try:
            safetensors.torch.save_file(packed, temporary, header)
        except safetensors.SafetensorError as error:
            raise OSError(f"{path} could not be written ({error}).") from None


def read(path: PathLike, kind: str) -> tuple[dict[str, Tensor], Any]:
    """The tensors and ``meta`` of a file that `write` made with the same kind."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("rlinterp", "{}"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or is not a safetensors file ({error}).") from None
    if header.get("kind") != kind:
        found = header.get("kind", "no rlinterp data")
        raise ValueError(f"{path} holds {found}, not {kind}.")
    if header["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade rlinterp."
        )
    return tensors, header["meta"]
