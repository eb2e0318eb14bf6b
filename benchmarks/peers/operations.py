"""Times every row of the operation table at a realistic size beside its PyTorch expression, and checks the results."""

import argparse
import ctypes
import functools
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import restart_as_peer

sys.path.append(str(Path(__file__).parents[2] / "tests/fixtures"))
from expressions import run

DTYPES = {"f32": torch.float32, "gradient": torch.float32, "f16": torch.float16, "i32": torch.int32,
          "u8": torch.uint8, "bool": torch.bool}
REAL, POSITIVE, INDEX, MASK = range(4)
LIMIT = 2  # times PyTorch's time or memory
OVERHEAD_US = 20  # a call that takes PyTorch less shows the cost of Python, and is left out of the means


@dataclass
class Measurement:
    checksum: float
    mb: float
    us: float


@dataclass
class Case:
    name: str
    variant: str
    arguments_mb: float
    ebb: Measurement
    peer: Measurement

    @property
    def speed(self) -> float:
        return self.peer.us / self.ebb.us

    @property
    def memory(self) -> float:
        """With the arguments, and with a megabyte for the coarseness of the system's count."""
        return (1 + self.arguments_mb + self.ebb.mb) / (1 + self.arguments_mb + self.peer.mb)

    @property
    def agrees(self) -> bool:
        return math.isclose(self.ebb.checksum, self.peer.checksum, rel_tol=2e-2 if self.variant == "f16" else 1e-3,
                            abs_tol=1e-3)


@functools.cache
def uniform() -> torch.Tensor:
    return torch.rand(8_000_000, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@functools.cache
def pool(dtype: torch.dtype, has_signs: bool) -> torch.Tensor:
    distance = (uniform() - 0.5).abs()
    magnitude = distance * 3.6 + 0.2 if dtype.is_floating_point else (distance * 200).floor() + 1
    is_low = uniform() < 0.5
    return is_low if dtype == torch.bool else torch.where(is_low & has_signs, -magnitude, magnitude).to(dtype)


def arguments_for(inputs: list[dict[str, Any]], dtype: torch.dtype) -> list[torch.Tensor]:
    """As in benchmarks/operation_cases.cpp."""
    arguments = []
    used = 0
    for given in inputs:
        part = slice(used, used := used + math.prod(given["shape"]))
        if given["kind"] == INDEX:
            values = (uniform()[part] * given["limit"]).long()
        else:
            own = torch.bool if given["kind"] == MASK else dtype
            values = pool(own, given["kind"] == REAL and dtype != torch.uint8)[part]
        arguments.append(values.reshape(given["shape"]).clone())
    return arguments


def checksum_of(result: torch.Tensor) -> float:
    sample = result.flatten()[::37 if result.numel() > 10_000 else 1]
    sizes = sample.double().abs()
    return float(sizes[sizes < 1e30].sum())  # near the end of the range, one library may overflow first


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def megabytes_of(call: Callable[[], object]) -> float:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes()
    call()
    return peak_megabytes() - before


def microseconds_of(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds or len(times) < 5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if sum(times) > 0.2:
            break
    return statistics.median(times) * 1e6


def call_for(line: dict[str, Any], widens: bool = False) -> Callable[[], list[torch.Tensor]]:
    arguments = arguments_for(line["inputs"], DTYPES[line["variant"]])
    if widens:
        arguments = [x.float() if x.is_floating_point() else x for x in arguments]
    named = dict(zip("abc", arguments, strict=False))
    if line["variant"] != "gradient":
        return lambda: [run(line["pytorch"], named)]
    variables = [x.requires_grad_() for x in arguments if x.is_floating_point()]
    upstream = torch.ones(run(line["pytorch"], named).shape)
    return lambda: list(torch.autograd.grad(run(line["pytorch"], named), variables, upstream, materialize_grads=True))


def timed(line: dict[str, Any], seconds: float) -> Measurement | None:
    """None if PyTorch has no such variant."""
    try:
        call = call_for(line)
        results = call()
        if line["variant"] == "f16":
            results = [call_for(line, widens=True)()[0].to(results[0].dtype)]  # some of PyTorch's f16 sums overflow
    except (RuntimeError, TypeError, ValueError):
        return None
    return Measurement(sum(map(checksum_of, results)), 0, microseconds_of(call, seconds))


def one_round(command: list[str], seconds: float) -> list[Case]:
    time.sleep(0.5)  # for PyTorch's threads to stop spinning
    lines = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    pairs = [(line, timed(line, seconds)) for line in lines if line["ebb"] or line["variant"] == "f32"]
    cases = []
    # Memory comes last, since giving it back to the system would slow the calls that follow.
    for line, peer in pairs:
        if line["variant"] == "f32" and (peer is None) != (line["ebb"] is None):
            raise SystemExit(f"{line['name']}: only {'PyTorch' if peer else 'Ebb'} gives a result")
        if peer is not None:
            peer.mb = megabytes_of(call_for(line))
            cases.append(Case(line["name"], line["variant"], line["ebb"].pop("arguments_mb"),
                              Measurement(**line["ebb"]), peer))
    return cases


def report(cases: list[Case], shows_all: bool) -> bool:
    """Whether all cases are right and within the limit."""
    def fails(case: Case) -> bool:
        return case.speed < 1 / LIMIT or case.memory > LIMIT or not case.agrees

    for case in sorted(cases, key=lambda case: case.speed):
        if shows_all or fails(case):
            print(f"{case.name:30} {case.variant:8} {case.ebb.us:9.0f} us against {case.peer.us:9.0f} "
                  f"{case.speed:6.2f}×  memory {case.memory:5.2f}" + ("" if case.agrees else "  the results differ"))
    print("| Variant | Cases | Geometric mean | Worst | Slower than PyTorch | Most memory |")
    for variant in DTYPES:
        if some := [case for case in cases if case.variant == variant and case.peer.us >= OVERHEAD_US]:
            speeds = [case.speed for case in some]
            print(f"| {variant} | {len(some)} | {statistics.geometric_mean(speeds):.2f}× | {min(speeds):.2f}× | "
                  f"{sum(speed < 1 for speed in speeds)} | {max(case.memory for case in some):.2f}× |")
    print(f"{sum(map(fails, cases))} of {len(cases)} cases are wrong, or take over {LIMIT} times the time or memory")
    return not any(map(fails, cases))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="build/benchmarks/operations")
    parser.add_argument("--only", default=".*", help="a regular expression for the names of the rows")
    parser.add_argument("--variants", default=".*", help=f"the same for {', '.join(DTYPES)}")
    parser.add_argument("--rounds", type=int, default=1, help="each library's best one counts")
    parser.add_argument("--seconds", type=float, default=0.02, help="for each case")
    parser.add_argument("--all", action="store_true", help="list the cases that pass too")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    restart_as_peer()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/uniform.npy", uniform().numpy())
        command = [options.program, path, options.only, options.variants, str(options.seconds)]
        cases, *others = (one_round(command, options.seconds) for _ in range(options.rounds))
    for other in others:
        for case, again in zip(cases, other, strict=True):
            case.ebb.us, case.peer.us = min(case.ebb.us, again.ebb.us), min(case.peer.us, again.peer.us)
    if options.json:
        options.json.write_text(json.dumps([asdict(case) for case in cases]))
    sys.exit(0 if report(cases, options.all) else 1)


if __name__ == "__main__":
    main()
