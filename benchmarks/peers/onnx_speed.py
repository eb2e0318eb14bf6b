"""Times the models that onnx_models.py has written, in Ebb, ONNX Runtime and OpenVINO.

    python onnx_speed.py path/to/onnx_step FOLDER [--only REGEX] [--peers onnxruntime openvino openvino-bf16]

Each runs in a process of its own. A peer's memory is counted from after its imports. A time counts only if the output
is ONNX Runtime's.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import safe_open

PEERS = ("onnxruntime", "openvino", "openvino-bf16", "ebb-bf16")


def megabytes(field: str) -> float:
    return float(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def loader_for(peer: str) -> Callable[[str], Callable[[list[np.ndarray]], np.ndarray]]:
    if peer == "onnxruntime":
        import onnxruntime

        def load(path: str) -> Callable[[list[np.ndarray]], np.ndarray]:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = os.cpu_count()
            session = onnxruntime.InferenceSession(path, options)
            names = [value.name for value in session.get_inputs()]
            return lambda inputs: session.run(None, dict(zip(names, inputs)))[0]
        return load

    import openvino

    def compile_model(path: str) -> Callable[[list[np.ndarray]], np.ndarray]:
        hints = {"INFERENCE_PRECISION_HINT": "bf16" if peer.endswith("bf16") else "f32", "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.Core().compile_model(path, "CPU", hints).create_infer_request()
        return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
    return compile_model


def time_peer(peer: str, model: str, case: str, output: str, seconds: str) -> None:
    load = loader_for(peer)
    before, start = megabytes("VmRSS"), time.perf_counter()
    run = load(model)
    loading = time.perf_counter() - start
    with safe_open(case, "numpy") as file:
        inputs = [file.get_tensor(name) for name in sorted(file.keys()) if name.startswith("in.")]
    times: list[float] = []
    while len(times) < 6 or sum(times[3:]) < float(seconds):
        start = time.perf_counter()
        run(inputs)
        times.append(time.perf_counter() - start)
    figures = {"ms": 1e3 * statistics.median(times[3:]), "load_ms": 1e3 * loading,
               "peak_mb": megabytes("VmHWM") - before}
    np.save(output, run(inputs))
    print(json.dumps(figures))


def measure(model: Path, case: Path, args: argparse.Namespace) -> dict[str, dict]:
    """The best of each figure over the rounds."""
    runs: dict[str, list[dict]] = {who: [] for who in [*args.peers, "ebb"]}
    with tempfile.TemporaryDirectory() as folder:
        for who in list(runs) * args.rounds:
            output = f"{folder}/{who}.npy"
            command = [sys.executable, __file__, "--peer", who, model, case, output, args.seconds]
            if who.startswith("ebb"):
                command = [args.onnx_step, model, case, "--output", output, "--seconds", args.seconds]
                command += ["--bf16"] if who.endswith("bf16") else []
            lines = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout.splitlines()
            runs[who].append(json.loads(lines[-1]))
            got, wanted = np.load(output), np.load(f"{folder}/{args.peers[0]}.npy")
            if not (error := np.linalg.norm(got - wanted) / np.linalg.norm(wanted)) < (0.3 if "bf16" in who else 1e-3):
                sys.exit(f"{model.name}: the output of {who} is off by {error:.1e}")
    return {who: {key: min(run[key] for run in own) for key in own[0]} for who, own in runs.items()}


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        return time_peer(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx_step")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the models' names")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS[:1], help="the first is the baseline")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.5)
    args = parser.parse_args()
    ratios = []
    for model in sorted(path for path in args.folder.glob("*.onnx") if re.search(args.only, path.stem)):
        for case in sorted(args.folder.glob(f"{model.stem.split('-')[0]}-*.safetensors")):
            figures = measure(model, case, args)
            ratios.append(figures[args.peers[0]]["ms"] / figures["ebb"]["ms"])
            print(f"{model.stem:17} batch {case.stem.split('-')[1]:3} {ratios[-1]:.2f}x",
                  *(f"| {who} {own['ms']:.2f} ms, loads in {own['load_ms']:.0f} ms, {own['peak_mb']:.0f} MB"
                    for who, own in figures.items()), flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, at worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
