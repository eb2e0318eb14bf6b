"""Shows what each of CUDA's fast paths is worth: times a captured step with all of them, and then without each.

    python fast_paths.py path/to/train_step [--workloads lenet gru]

Only the paths that a workload takes are tried on it. The losses must be the same with the path and without it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from contenders import ContenderError, add_shared_arguments, check_losses, run, write_case


def compare_paths(name: str, case: Path, args: argparse.Namespace) -> bool:
    try:
        full = run("frozen", name, case, args)
    except ContenderError as error:
        print(f"{name} FAILED: {error}", flush=True)
        return False
    print(f"{name}: {full['step_us']:,.1f} us", flush=True)
    is_right = True
    for path, counts in full["fast_paths"].items():
        line = f"  {path:19} taken {counts['taken']:5}, declined {counts['declined']:5}"
        if counts["taken"]:
            try:
                plain = run("frozen", name, case, args, ["--without", path])
                check_losses(name, plain["losses"], full["losses"])
                line += f"; {plain['step_us'] / full['step_us']:.2f}x the time without it"
            except ContenderError as error:
                line += f"; FAILED without it: {error}"
                is_right = False
        print(line, flush=True)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_shared_arguments(parser, "cuda")
    args = parser.parse_args()
    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder, "case.safetensors")
        for name in args.workloads:
            write_case(name, case)
            outcomes.append(compare_paths(name, case, args))
    sys.exit(0 if all(outcomes) else "Some runs failed.")


if __name__ == "__main__":
    main()
