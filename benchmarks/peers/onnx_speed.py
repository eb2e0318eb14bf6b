"""Times the models that onnx_models.py has written, in Ebb, ONNX Runtime and OpenVINO.

    python onnx_speed.py path/to/onnx_step FOLDER [--only REGEX] [--peers onnxruntime openvino openvino-bf16]

Each runs in a process of its own, and they take turns, so that a slow spell of the machine meets them all. A peer's
memory is counted from after its imports. A time counts only if the output is ONNX Runtime's.
"""

import argparse
import contextlib
import itertools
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
SPIN_SECONDS = 0.06  # for which idle threads go on spinning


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
    for _ in range(3):
        run(inputs)
    np.save(output, run(inputs))
    for _ in itertools.chain([""], sys.stdin):
        times: list[float] = []
        while len(times) < 3 or sum(times) < float(seconds):
            start = time.perf_counter()
            run(inputs)
            times.append(time.perf_counter() - start)
        print(json.dumps({"ms": 1e3 * statistics.median(times), "load_ms": 1e3 * loading,
                          "peak_mb": megabytes("VmHWM") - before}), flush=True)


def read_figures(process: subprocess.Popen[str]) -> dict[str, float]:
    assert process.stdout
    figures = json.loads(process.stdout.readline())
    time.sleep(SPIN_SECONDS)
    return figures


def measure(model: Path, case: Path, args: argparse.Namespace) -> dict[str, list[dict[str, float]]]:
    """The figures of each round."""
    processes = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        for who in [*args.peers, "ebb"]:
            output = f"{folder}/{who}.npy"
            command = [sys.executable, __file__, "--peer", who, model, case, output, args.seconds]
            if who.startswith("ebb"):
                command = [args.onnx_step, model, case, "--output", output, "--seconds", args.seconds]
                command += ["--bf16"] if who.endswith("bf16") else []
            processes[who] = running.enter_context(
                subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
            read_figures(processes[who])
            got, wanted = np.load(output), np.load(f"{folder}/{args.peers[0]}.npy")
            if not (error := np.linalg.norm(got - wanted) / np.linalg.norm(wanted)) < (0.3 if "bf16" in who else 1e-3):
                sys.exit(f"{model.name}: the output of {who} is off by {error:.1e}")
        rounds: dict[str, list[dict[str, float]]] = {who: [] for who in processes}
        for who, process in list(processes.items()) * args.rounds:
            print(file=process.stdin, flush=True)
            rounds[who].append(read_figures(process))
    return rounds


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        return time_peer(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx_step")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the models' names")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS[:1], help="the first is the baseline")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1)
    args = parser.parse_args()
    ratios = []
    for model in sorted(path for path in args.folder.glob("*.onnx") if re.search(args.only, path.stem)):
        for case in sorted(args.folder.glob(f"{model.stem.split('-')[0]}-*.safetensors")):
            rounds = measure(model, case, args)
            pairs = zip(rounds[args.peers[0]], rounds["ebb"], strict=True)
            ratios.append(statistics.median(peer["ms"] / own["ms"] for peer, own in pairs))
            figures = {who: own[-1] | {"ms": statistics.median(one["ms"] for one in own)}
                       for who, own in rounds.items()}
            print(f"{model.stem:17} batch {case.stem.split('-')[1]:3} {ratios[-1]:.2f}x",
                  *(f"| {who} {own['ms']:.2f} ms, loads in {own['load_ms']:.0f} ms, {own['peak_mb']:.0f} MB"
                    for who, own in figures.items()), flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, at worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
