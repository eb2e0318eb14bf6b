"""What the benchmark scripts share."""

import gzip
import os
import sys
from pathlib import Path

import torch

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

# Peers run at their best: without these, glibc hands their large buffers back to the kernel on every step.
PEER_ENV = {"MALLOC_TRIM_THRESHOLD_": "4000000000", "MALLOC_MMAP_THRESHOLD_": "4000000000",
            "PYTHONDONTWRITEBYTECODE": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def restart_as_peer() -> None:
    """For a script that times PyTorch in its own process: glibc reads PEER_ENV only at the start."""
    if not PEER_ENV.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | PEER_ENV)


def read_bytes(path: Path, header_size: int) -> torch.Tensor:
    return torch.frombuffer(bytearray(gzip.decompress(path.read_bytes())), dtype=torch.uint8, offset=header_size)
