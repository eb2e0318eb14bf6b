"""Runs one contender on a case file, and checks what it computed."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from common import PEER_ENV
from safetensors.torch import load_file, save_file
from time_peer import PEERS
from workloads import SUITES, THE_SIX, WORKLOADS

BATCHES = 8
# In f32, and under autocast.
LOSS_TOLERANCE = {False: 2e-4, True: 2e-3}
UPDATE_TOLERANCE = {False: 0.1, True: 0.3}


class ContenderError(Exception):
    """It crashed or was wrong, so its time does not count."""


def add_shared_arguments(parser: argparse.ArgumentParser, device: str) -> None:
    parser.add_argument("train_step")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=THE_SIX)
    parser.add_argument("--suite", dest="workloads", type=SUITES.get, help=f"workloads by the set: {', '.join(SUITES)}")
    parser.add_argument("--device", default=device)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=1.0)


def write_case(name: str, path: Path, batch_factor: int = 1) -> None:
    torch.seed()
    workload = WORKLOADS[name]
    xs, ys = zip(*(workload.batch() for _ in range(BATCHES * batch_factor)))
    weights = {f"model.{key}": value for key, value in workload.model().state_dict().items()}
    x, y = (torch.cat(parts).unflatten(0, (BATCHES, -1)) for parts in (xs, ys))
    save_file({**weights, "x": x, "y": y}, path)


def run(contender: str, name: str, case: Path, args: argparse.Namespace, options: Sequence[str] = ()) -> dict:
    env = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    if contender in PEERS:
        command = [sys.executable, str(Path(__file__).with_name("time_peer.py")), contender, name, str(case)]
        env |= PEER_ENV
    else:
        command = [*shlex.split(args.train_step), name, str(case), "--mode", contender]
    command += ["--device", args.device, "--threads", str(args.threads), "--seconds", str(args.seconds), *options]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ContenderError(f"status {done.returncode}\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def check_losses(name: str, losses: list[float | None], reference: list[float]) -> None:
    if len(losses) != len(reference):
        raise ContenderError(f"{len(losses)} losses, expected {len(reference)}")
    tolerance = LOSS_TOLERANCE[WORKLOADS[name].autocasts]
    for step, (got, want) in enumerate(zip(losses, reference)):
        if got is None or not abs(got - want) <= tolerance * abs(want):  # Ebb writes NaN as null
            raise ContenderError(f"loss {got} at step {step}, expected {want}")


def check_updates(name: str, case: Path, trained: Path, reference: Path, in_f32: Path | None) -> None:
    """Losses barely move when one layer's gradient is wrong; that layer's update does.

    `in_f32` has PyTorch's weights without autocast. Where autocast alone moves an update far, Ebb's may move as far.
    """
    autocasts = WORKLOADS[name].autocasts
    start, got, wanted = load_file(case), load_file(trained), load_file(reference)
    exact = load_file(in_f32) if in_f32 else wanted
    updates = {key: (want - start[f"model.{key}"]).double() for key, want in wanted.items()}
    typical = statistics.median(float(update.square().mean().sqrt()) for update in updates.values())
    for key, want in wanted.items():
        if key not in got or got[key].shape != want.shape:
            raise ContenderError(f"{key} is missing from the trained weights, or has another shape")
        if autocasts and key.endswith("qkv.bias"):
            continue  # the keys' bias has no gradient but rounding errors, which Adam scales up
        size = float(updates[key].norm())
        if name.startswith("mobilenet"):  # between two batch norms, a bias and a running mean get only noise too
            size = max(size, 1e-2 * typical * want.numel() ** 0.5)
        error = float((got[key] - want).double().norm())
        if not error <= max(UPDATE_TOLERANCE[autocasts] * size, 2 * float((want - exact[key]).double().norm())):
            raise ContenderError(f"the update of {key} is {error / size:.0%} off PyTorch's")
