"""Faster arithmetic for training. An agent that is being studied never runs under it."""

import torch


def fast_arithmetic() -> torch.autocast:
    """Runs a block in bfloat16, where the processor has it."""
    supported = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast("cpu", torch.bfloat16, enabled=supported)
