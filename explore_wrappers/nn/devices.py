"""Device selection and precision support."""

import platform
import re
from functools import cache
from pathlib import Path

import torch


def select_device(name: str, has_images: bool = True) -> torch.device:
    """Resolve a device name.

    Args:
        name: A torch device name, or "auto" for CUDA if it is available and the inputs have images.
        has_images: Whether the inputs have images. For vectors, the transfer to a GPU costs more than it saves.

    Raises:
        ValueError: If the device is not available.
    """
    if name == "auto":
        return torch.device("cuda" if has_images and torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"The device {name!r} is not available ({error}). Use cpu or auto.") from error


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and "avx512_bf16" in describe_processor()


def get_free_accelerator_bytes(device: torch.device) -> int:
    """Return the free memory of a CUDA `device`, or 0 for any other."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


@cache
def describe_processor() -> str:
    """Return the CPU's vendor, model and instruction sets. Outside Linux, return its family and the host name."""
    if (path := Path("/proc/cpuinfo")).exists():
        lines = re.findall(r"^(?:vendor_id|model name|flags|Features|CPU part)\s*:.*", path.read_text(), re.MULTILINE)
        return "\n".join(sorted(set(lines)))
    return f"{platform.processor()} {platform.node()}"
