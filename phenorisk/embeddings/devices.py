"""Where training runs, and at what precision."""

import torch

from phenorisk.errors import InputError


def choose_device(setting: str) -> torch.device:
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError("PyTorch sees no CUDA device. Use --device cpu, or install a CUDA build of torch.")
    return torch.device("cuda")


def has_bfloat16(device: torch.device) -> bool:
    """In hardware: emulated, it is slower than single precision."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
