"""SAELens' folder format: ``cfg.json`` and ``sae_weights.safetensors``."""

import json
from pathlib import Path

import safetensors.torch
import torch

from rlinterp.sae.model import SAE, Kind
from rlinterp.storage import PathLike, replacing

_CONFIG, _WEIGHTS = "cfg.json", "sae_weights.safetensors"
_KINDS: dict[str, Kind] = {"topk": "topk", "jumprelu": "jumprelu", "standard": "relu"}


def write(sae: SAE, folder: PathLike) -> None:
    """A BatchTopK is written as a JumpReLU, as SAELens itself does."""
    architecture = {"relu": "standard", "batchtopk": "jumprelu"}.get(sae.kind, sae.kind)
    weights = {"W_enc": sae.encoder.T, "W_dec": sae.decoder, "b_enc": sae.bias, "b_dec": sae.centre}
    weights |= {"threshold": sae.threshold} if architecture == "jumprelu" else {}
    config = {
        "architecture": architecture,
        "d_in": len(sae.centre),
        "d_sae": len(sae),
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": True,
        "normalize_activations": "none",
        "reshape_activations": "none",
        # Without a version from 6 on, SAELens reads the settings by their old names.
        "metadata": {
            "sae_lens_version": "6.0.0",
            "hook_name": sae.site,
            "rlinterp": [sae.recorded_as, sae.channels_last],
        },
        **({"k": sae.k} if architecture == "topk" else {}),
    }
    with replacing(Path(folder, _WEIGHTS)) as path:
        safetensors.torch.save_file({k: w.contiguous().clone() for k, w in weights.items()}, path)
    with replacing(Path(folder, _CONFIG)) as path:
        path.write_text(json.dumps(config, indent=2), encoding="utf-8")


def read(folder: PathLike) -> SAE:
    config = json.loads(Path(folder, _CONFIG).read_bytes())
    architecture, k = config.get("architecture", "standard"), config.get("k")
    if config.get("activation_fn_str") == "topk":  # before version 6
        architecture, k = "topk", config["activation_fn_kwargs"]["k"]
    supported = {
        "architecture": [*_KINDS],
        "normalize_activations": ["none"],
        "reshape_activations": ["none"],
    }
    for name, allowed in supported.items():
        if (value := config.get(name) or allowed[0]) not in allowed:
            raise ValueError(f"{folder} has {name}={value!r}; only {' or '.join(allowed)} loads.")
    weights = {k: w.float() for k, w in safetensors.torch.load_file(Path(folder, _WEIGHTS)).items()}
    encoder, decoder, bias, centre = (
        weights["W_enc"].T,
        weights["W_dec"],
        weights["b_enc"],
        weights["b_dec"],
    )
    if not config.get("apply_b_dec_to_input", True):
        bias = bias + encoder @ centre
    if config.get("rescale_acts_by_decoder_norm"):
        norms = decoder.norm(dim=1, keepdim=True)
        encoder, decoder, bias = encoder * norms, decoder / norms, bias * norms[:, 0]
    metadata = config.get("metadata", config)
    site = metadata.get("hook_name") or ""
    key, last = metadata.get("rlinterp", (site, False))
    threshold = weights.get("threshold", torch.zeros_like(bias)).clamp(min=0)
    kind = _KINDS[architecture]
    return SAE(
        kind,
        encoder.contiguous(),
        decoder,
        bias,
        centre,
        threshold,
        k if kind == "topk" else None,
        site,
        key,
        last,
    )
