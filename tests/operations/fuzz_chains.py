"""A differential fuzzer: seeded random chains of operations, in Ebb and in PyTorch.

    python tests/operations/fuzz_chains.py build/tests/export_chains [--cases 10000] [--seed 0]

Each step of PyTorch's chain continues from Ebb's result, so that rounding cannot change a later comparison or tie.
A chain that PyTorch refuses to start is no case, and one that it refuses midway is compared up to there.
A step that Ebb refuses is left out of its chain, and is a failure if PyTorch takes it.
"""

import argparse
import collections
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).parents[1] / "fixtures"))
from expressions import run

BATCH = 500
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 2**-7, torch.bfloat16: 2**-4}
HALVES = (torch.float16, torch.bfloat16)

# The refusals that docs/pytorch.md lists as deliberate.
DELIBERATE = (
    r"(_loss|kl_div): the input has shape .* but the target has",
    r"(conv\w+|\w+_pool\dd|interpolate|fold|cosine_embedding_loss|lerp): expected a floating-point tensor",
    r"triplet_margin_loss: expected a floating-point tensor",
    r"max_pool\dd: .* a window sees only padding",
    r"(adaptive\w+|conv\dd): the samples of shape .* are empty",
    r"(batch|instance)_norm: .*shape \[\d+, 0",
    r"(einsum|addr): not defined for bool",
    r"kron: expected up to 4 dimensions",
    r"linear: a bias of shape",
    r"F.linear\(a, b, c\) of [^ ]+, \S+\[\d+\], \S+\[\] is refused: linear: the operands must have one dtype",
    r"(nll_loss|cross_entropy): (the weight must have shape|index .* of shape \[0\])",
    r"(gather|scatter\w*): the index \[(\d+, )*0.* is larger",
    r"attention: .*, \[(\d+, ){2}(\d+), \d+\] and \[(\d+, ){2}(?!\2,)",  # fewer or more keys than values
    r"batch_norm: an input of shape .* does not fit a (weight|bias)",
    r"scaled_dot_product_attention: .*[\[ ]0[,\]]",
    r"(conv_transpose\dd|addmv): the operands must have one dtype",
    r"addmm: alpha and beta must be integers",
    r"index_add: the operands must have one dtype, got bool",
    r"pad: dimension .* is too short",
    r"pad_sequence: only the first dimension may differ",
    r"lower_right needs at least as many keys",
    r"Categorical: the chances need a last dimension of classes",
    r"ctc_loss: \w+_lengths must have shape",
    r"a tensor has at most 8 dimensions",
    r"median: dimension .* has no elements",
)
# These rows have a stand-in for their expression, which takes more shapes than the operation does.
STAND_INS = (r"(circulant|hankel|toeplitz|vander|convolve|correlate): expected (a|two) vector", r"topk: cannot take",
             r"rotary_embedding: expected .* got shape \[\d+\]")


class Replace(torch.autograd.Function):
    """Has the values of `other` and the gradient of `x`."""

    @staticmethod
    def forward(_, x, other):
        return other.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient, None


def difference(got, wanted, tolerance, scale=0.0):
    if got.dtype != wanted.dtype or got.shape != wanted.shape:
        return f"{got.dtype}{list(got.shape)}, but PyTorch has {wanted.dtype}{list(wanted.shape)}"
    if got.is_floating_point():
        close = torch.isclose(got.double(), wanted.double(), tolerance, tolerance * (1 + scale), equal_nan=True)
        # PyTorch's formulas overflow a little early, and multiply infinities by weights of 0.
        close |= ~wanted.isfinite() & (got.abs() > torch.finfo(got.dtype).max / 2) & ~(got * wanted < 0)
    else:
        close = got == wanted
    return None if close.all() else f"{got[~close][:3].tolist()}, but PyTorch has {wanted[~close][:3].tolist()}"


def magnitude(tensors):
    """Cancellation leaves errors in proportion to the largest value that took part."""
    finite = [x.detach().double().nan_to_num(0, 0, 0).abs().max().item() for x in tensors if x.numel()]
    return max(finite, default=0.0)


def text(tensor):
    return bytes(tensor.tolist()).decode()


def described(arguments):
    return ", ".join(f"{x.dtype}{list(x.shape)}" for x in arguments.values())


def evaluate(expression, arguments):
    try:
        return run(expression, arguments)
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
        return None


def without_overflow(expression, arguments):
    """Ebb gives the value that PyTorch loses to an overflow, or to an infinity with a weight of 0."""
    wide = {k: x.detach().double().clamp(-1e100, 1e100) if x.is_floating_point() else x for k, x in arguments.items()}
    return evaluate(expression, wide)


def has_ties(values):
    return values.unique().numel() < values.numel()


def with_elements(x):
    """PyTorch skips most of its checks when an operand is empty, so it is also asked about this."""
    return x if x.numel() else torch.ones([size or 2 for size in x.shape], dtype=x.dtype)


def is_no_case(expression, arguments):
    """Where PyTorch's result is an accident of its method."""
    given = [x for x in arguments.values() if x is not None]
    if "fft" in expression or "stft" in expression:  # which values an infinity turns into NaN
        return not all(x.isfinite().all() for x in given)
    if re.search(r"D\.|cosine_embedding_loss|triplet_margin_loss", expression):  # it squares integers as such
        return not all(x.is_floating_point() for x in given[:2]) and "log_prob(b" not in expression
    if "scatter_reduce" in expression:  # its gradient also goes to the part of the source that the index leaves out
        return given[1].shape != given[2].shape
    if "include_last_offset" in expression:  # it passes over most NaNs, and over a last offset before the end
        return given[1].numel() != 5 or given[0].isnan().any()
    if "'nearest', 'border'" in expression:  # it rounds the coordinates to halves
        return given[0].dtype in HALVES
    return "shuffle" in expression and not given[0].numel()  # it keeps the shape


def check(chain):
    """How many steps were compared, and the first difference."""
    result, seen, variables, steps, is_arbitrary = None, [], {}, 0, False
    while f"{steps}/y" in chain:
        expression = text(chain[f"{steps}/expression"])
        fresh = {name: chain[f"{steps}/{name}"].clone() for name in "abc" if f"{steps}/{name}" in chain}
        variables |= {f"{steps}/{name}": x.requires_grad_() for name, x in fresh.items() if x.is_floating_point()}
        arguments = {"a": result} | fresh
        wanted, got = evaluate(expression, dict(arguments)), chain[f"{steps}/y"]
        if wanted is None or is_no_case(expression, arguments):
            return steps, None
        if wanted.dtype == torch.int16:  # of u8 with i8, for which Ebb has i32
            wanted = evaluate(expression, {k: x.int() if x.dtype == torch.int8 else x for k, x in arguments.items()})
        if "addmv" in expression:  # PyTorch forgets to broadcast the addend when the matrix has no columns
            wanted = wanted.expand(len(arguments["b"]))
        involved = [*arguments.values(), wanted]
        seen += involved
        tolerance = max(TOLERANCES.get(x.dtype, 0) for x in involved)
        if "fft" in expression and not all(x.is_floating_point() for x in involved):
            seen.append(torch.zeros(()))  # integers are transformed in f32
            tolerance = max(tolerance, TOLERANCES[torch.float32])
        problem = difference(got, wanted.detach(), tolerance, magnitude(arguments.values()))
        if problem and not wanted.isfinite().all():
            problem = difference(got, without_overflow(expression, arguments).to(wanted.dtype), tolerance)
        if problem:
            return steps, f"step {steps}, {expression} of {described(arguments)}: {problem}"
        is_arbitrary |= bool(re.search("topk|quantile", expression)) and has_ties(arguments["a"])
        is_arbitrary |= "fft" in expression and bool((got.abs() < tolerance).any())
        result = Replace.apply(wanted, got) if wanted.requires_grad else got
        steps += 1
    # PyTorch sorts ties in any order, and the gradient goes to the one that it took. And where a transform should give
    # 0, each has a rounding error of its own.
    return steps, None if is_arbitrary else check_gradients(chain, result, variables, seen)


def check_gradients(chain, result, variables, seen):
    """Halves, infinities and NaN leave gradients that depend on the order of a formula's factors."""
    if "upstream" not in chain or not result.requires_grad:
        return None
    if any(x.dtype in HALVES or not x.isfinite().all() for x in seen):
        return None
    try:
        result.backward(chain["upstream"])
    except RuntimeError:  # PyTorch lacks this derivative
        return None
    gradients = {key: x.grad for key, x in variables.items() if x.grad is not None and x.numel()}
    if not all(gradient.isfinite().all() for gradient in gradients.values()):
        return None
    tolerance = 10 * max(TOLERANCES.get(x.dtype, 0) for x in seen)
    for key, wanted in gradients.items():
        got = chain.get(f"{key}_grad", torch.zeros_like(wanted))
        if problem := difference(got, wanted, tolerance, magnitude(gradients.values())):
            steps = [text(value) for name, value in chain.items() if name.endswith("expression")]
            return f"the gradient of {key} through {steps}: {problem}"
    return None


def check_refusals(chain):
    """For each step that Ebb refused, None if it was right to, and else the problem."""
    for key in [name.removesuffix("call") for name in chain if name.endswith("/call")]:
        expression, message = text(chain[key + "call"]), text(chain[key + "message"])
        arguments = {name: chain[key + name] for name in "abc" if key + name in chain}
        refusal = f"{expression} of {described(arguments)} is refused: {message}"
        is_wrongful = (
            not any(re.search(pattern, refusal) for pattern in DELIBERATE + STAND_INS)
            and evaluate(expression, dict(arguments)) is not None
            and evaluate(expression, {name: with_elements(x) for name, x in arguments.items()}) is not None
        )
        yield refusal if is_wrongful else None


def chains(program, first):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "chains.safetensors")
        subprocess.run([program, str(first), str(BATCH), path], check=True)
        by_seed = collections.defaultdict(dict)
        for key, value in sorted(load_file(path).items()):
            seed, name = key.split("/", 1)
            by_seed[int(seed)][name] = value.clone()
    return sorted(by_seed.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export_chains", type=Path)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="of the first chain")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    cases = operations = refusals = failures = 0
    while cases < args.cases:
        for seed, chain in chains(args.export_chains.resolve(), args.seed):
            steps, problem = check(chain)
            refused = list(check_refusals(chain))
            cases += bool(steps or problem)
            operations += steps
            refusals += len(refused)
            for found in filter(None, [problem, *refused]):
                failures += 1
                print(f"seed {seed}: {found}")
        args.seed += BATCH
    print(f"{cases} cases of {operations} operations and {refusals} refusals, {failures} failed")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
