"""Times layers of many shapes beside PyTorch's eager mode, to show where Ebb's speed holds and where it does not.

    python sweep.py path/to/layer_step [--only conv] [--threads 1] [--latency]

Training is the forward and the backward pass. A time counts only if the result's norm is PyTorch's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from common import PEER_ENV, restart_as_peer
from resnet18 import ResNet18
from safetensors.torch import save_file
from torch import Tensor, nn

NORM_TOLERANCE = 2e-3
SPIN_SECONDS = {"torch": 0.22, "ebb": 0.02}  # for which idle threads go on spinning


class Skip(nn.Module):
    def __init__(self, *deeper: nn.Module) -> None:
        super().__init__()
        self.deeper = nn.Sequential(*deeper)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.deeper(x)], 1)


def unet3d(inputs: int, width: int, levels: int, groups: int) -> nn.Module:
    def unit(channels: int) -> nn.Module:
        norm = nn.GroupNorm(groups, width) if groups else nn.BatchNorm3d(width)
        return nn.Sequential(nn.Conv3d(channels, width, 3, padding=1), norm, nn.ReLU())

    if levels == 1:
        return nn.Sequential(unit(inputs), unit(width))
    deeper = unet3d(width, 2 * width, levels - 1, groups)
    skip = Skip(nn.MaxPool3d(2), deeper, nn.ConvTranspose3d(2 * width, width, 2, 2))
    return nn.Sequential(unit(inputs), unit(width), skip, unit(2 * width), unit(width))


MODELS: dict[str, Callable[..., nn.Module]] = {
    "mlp": lambda a, b, c: nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, c), nn.ReLU(), nn.Linear(c, 10)),
    "conv": lambda c_in, c_out, size, stride, groups: nn.Conv2d(c_in, c_out, size, stride, size // 2, groups=groups),
    "batch_norm": lambda channels: nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(), nn.MaxPool2d(2)),
    "resnet18": ResNet18,
    "unet3d": unet3d,
    "gru": nn.GRU,
    "lstm": nn.LSTM,
    "gru_cell": lambda width: nn.GRUCell(width, width),
    "transformer": lambda width, heads: nn.TransformerEncoderLayer(width, heads, 4 * width, 0, batch_first=True),
}


@dataclass(frozen=True)
class Case:
    kind: str
    sizes: tuple[int, ...]
    shape: tuple[int, ...]


# Input channels, output channels, kernel size, stride, groups; and the images' side.
CONVOLUTIONS = [((3, 64, 7, 2, 1), 64), ((1, 16, 3, 1, 1), 28), ((7, 13, 3, 1, 1), 30), ((19, 37, 3, 1, 1), 17),
                ((64, 64, 3, 1, 1), 28), ((256, 256, 3, 1, 1), 7), ((64, 128, 3, 2, 1), 28), ((33, 47, 5, 1, 1), 14),
                ((64, 256, 1, 1, 1), 14), ((144, 24, 1, 1, 1), 28), ((67, 131, 1, 2, 1), 15),
                ((96, 96, 3, 1, 96), 28), ((144, 144, 3, 2, 144), 28), ((37, 37, 7, 1, 37), 14),
                ((128, 128, 3, 1, 32), 14), ((32, 64, 3, 1, 32), 28), ((64, 64, 3, 1, 4), 14)]
SWEEP = [
    *(Case("mlp", sizes, (batch, sizes[0])) for sizes in [(32, 32, 32), (100, 301, 77), (1024, 1024, 1024)]
      for batch in (1, 7, 64, 512)),
    *(Case("conv", sizes, (batch, sizes[0], side, side)) for sizes, side in CONVOLUTIONS for batch in (1, 32)),
    Case("conv", (16, 16, 3, 1, 1), (512, 16, 8, 8)),
    *(Case("batch_norm", (channels,), (batch, channels, 28, 28)) for channels in (3, 37, 128) for batch in (1, 32)),
    *(Case(kind, (width, width), (32, batch, width)) for kind in ("gru", "lstm") for width in (33, 256)
      for batch in (1, 16, 128)),
    *(Case("transformer", sizes, (batch, length, sizes[0])) for sizes in [(60, 3), (256, 4)]
      for batch, length in [(1, 16), (16, 50), (1, 1024)]),
]
# Input channels, the first level's width, levels, and groups of the norm or 0 for batch norm.
VOLUMES = [Case("unet3d", (1, 16, 3, 0), (2, 1, 32, 32, 32)), Case("unet3d", (4, 32, 3, 8), (1, 4, 32, 48, 48)),
           Case("unet3d", (1, 8, 4, 0), (1, 1, 64, 64, 64))]
LATENCY = [Case("mlp", (784, 256, 128), (1, 784)), Case("gru_cell", (128,), (2, 1, 128)),
           Case("resnet18", (1000,), (1, 3, 224, 224))]


def time_torch(case: Case, model: nn.Module, x: Tensor, trains: bool, seconds: float) -> dict[str, float]:
    def forward(given: Tensor) -> Tensor:
        y = model(*input_and_state) if case.kind == "gru_cell" else model(given)
        return y[0] if isinstance(y, tuple) else y

    def step() -> Tensor:
        if not trains:
            return forward(x)
        model.zero_grad()
        leaf = x.detach().requires_grad_()
        y = forward(leaf)
        y.backward(y.detach().relu())
        return leaf.grad

    input_and_state = x.unbind()
    model.train(trains)
    times: list[float] = []
    with torch.inference_mode(not trains):
        for _ in range(2):
            step()
        deadline = time.perf_counter() + seconds
        while (start := time.perf_counter()) < deadline or len(times) < 3:
            step()
            times.append((time.perf_counter() - start) * 1e6)
        return {"median_us": statistics.median(times), "p999_us": sorted(times)[len(times) * 999 // 1000],
                "norm": float(step().double().norm())}


def measure(case: Case, trains: bool, ebb: subprocess.Popen[str], file: Path,
            args: argparse.Namespace) -> dict[str, dict[str, float]]:
    """Each contender's best round."""
    assert ebb.stdin and ebb.stdout
    model, x = MODELS[case.kind](*case.sizes), torch.randn(case.shape)
    save_file({**model.state_dict(), "x": x}, file)
    if x.ndim == 4:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    if x.ndim == 5:
        layout = torch.channels_last_3d
        model, x = model.to(memory_format=layout), x.contiguous(memory_format=layout)
    request = {"kind": case.kind, "sizes": case.sizes, "file": str(file), "trains": trains, "threads": args.threads,
               "seconds": args.seconds}
    rounds = []
    for _ in range(args.rounds):
        pytorch = time_torch(case, model, x, trains, args.seconds)
        time.sleep(SPIN_SECONDS["torch"])
        print(json.dumps(request), file=ebb.stdin, flush=True)
        rounds.append({"torch": pytorch, **json.loads(ebb.stdout.readline())})
        time.sleep(SPIN_SECONDS["ebb"])
        for name, result in rounds[-1].items():
            if not abs(result["norm"] - pytorch["norm"]) <= NORM_TOLERANCE * pytorch["norm"]:
                sys.exit(f"{case}: {name} gives a norm of {result['norm']}, PyTorch {pytorch['norm']}")
    return {name: min((one[name] for one in rounds), key=lambda result: result["median_us"]) for name in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layer_step")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=[kind for kind in MODELS if kind != "unet3d"])
    parser.add_argument("--latency", action="store_true", help="batch-1 inference, with the 99.9th percentile")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=0.05)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    restart_as_peer()

    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    ratios: dict[str, list[float]] = {"eager": [], "captured": []}
    env = {key: value for key, value in os.environ.items() if key not in PEER_ENV}
    cases = [case for case in (LATENCY if args.latency else SWEEP + VOLUMES) if case.kind in args.only]
    if not cases:
        parser.error("--only selects none of these cases; some kinds need --latency, and others its absence")
    with (tempfile.TemporaryDirectory() as folder,
          subprocess.Popen(args.layer_step, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as ebb):
        for case in cases:
            cells = []
            for trains in [False] if args.latency else [True, False]:
                results = measure(case, trains, ebb, Path(folder, "case.safetensors"), args)
                for mode, seen in ratios.items():
                    seen.append(results["torch"]["median_us"] / results[mode]["median_us"])
                cells.append(f"{'train' if trains else 'infer'} {results['torch']['median_us']:9,.1f} us "
                             f"{ratios['eager'][-1]:5.2f}x {ratios['captured'][-1]:5.2f}x")
                if args.latency:
                    cells += [f"{name} {r['median_us']:.1f} us, 99.9% {r['p999_us']:.1f} us"
                              for name, r in results.items()]
            print(f"{case.kind:11} {case.sizes!s:22} {case.shape!s:18}", " | ".join(cells), flush=True)
    for mode, seen in ratios.items():
        print(f"{mode}: {statistics.geometric_mean(seen):.2f}x in geometric mean, {min(seen):.2f}x at worst, "
              f"slower in {sum(ratio < 1 for ratio in seen)} of {len(seen)}")


if __name__ == "__main__":
    main()
