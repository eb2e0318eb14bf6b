"""Times SmolLM2 and MiniLM in Ebb, beside llama.cpp, PyTorch with PEFT, and ONNX Runtime.

    python language_speed.py path/to/language_step TEXT [--only generate lora perplexity embed]

generate    a prompt of 256 tokens, and 64 greedy tokens after a prompt of 16, in tokens a second
lora        a step of AdamW with rank 8 on q_proj and v_proj, on 2 x 128 tokens
perplexity  over windows of 512 tokens, also with the weights rounded as llama.cpp's Q4_0
embed       512 of the text's sentences, with tokenizing, in sentences a second

Each runs in a process of its own, and they take turns. A peer's memory is counted from after its imports.
"""

import argparse
import contextlib
import ctypes
import itertools
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from onnx_speed import megabytes, read_figures
from tokenizers import Tokenizer

Figures = dict[str, float]
Round = Callable[[], Figures]
THREADS = os.cpu_count() or 1
GGUF_NAMES = {"model.embed_tokens": "token_embd", "model.norm": "output_norm", "model.layers": "blk",
              "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm", "self_attn.o_proj": "attn_output",
              r"self_attn.(\w)_proj": r"attn_\1", r"mlp.(\w+)_proj": r"ffn_\1"}


def folder_of(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"], ignore_patterns=["onnx/*"]))


def ids_of(folder: str, text: str) -> list[int]:
    return Tokenizer.from_file(f"{folder}/tokenizer.json").encode(Path(text).read_text()).ids


def weights_of(folder: Path) -> dict[str, np.ndarray]:
    from safetensors.torch import load_file
    return {name: values.float().numpy() for name, values in load_file(folder / "model.safetensors").items()}


def write_gguf(folder: Path, kind: str, path: Path) -> None:
    """Without a vocabulary, since llama.cpp gets ids. It turns neighbouring features, and transformers the halves."""
    import gguf
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    for add, key in [
        (writer.add_vocab_size, "vocab_size"), (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"), (writer.add_block_count, "num_hidden_layers"),
        (writer.add_feed_forward_length, "intermediate_size"), (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"), (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
    ]:
        add(config[key])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, values in weights_of(folder).items():
        if re.search("[qk]_proj", name):
            values = values.reshape(-1, 2, half, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        for theirs, own in GGUF_NAMES.items():
            name = re.sub(theirs, own, name)
        stored = gguf.GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
        writer.add_tensor(name, gguf.quants.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_round(folder: str, text: str, path: str, flash: str) -> Round:
    import llama_cpp as lib
    ids = ids_of(folder, text)
    lib.llama_backend_init()
    model = lib.llama_model_load_from_file(path.encode(), lib.llama_model_default_params())
    settings = lib.llama_context_default_params()
    settings.n_threads = settings.n_threads_batch = THREADS
    settings.n_ctx, settings.flash_attn_type = 512, int(flash)
    context = lib.llama_init_from_model(model, settings)
    classes = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))

    def next_after(tokens: list[int], is_new: bool) -> int:
        if is_new:
            lib.llama_memory_clear(lib.llama_get_memory(context), False)
        given = (ctypes.c_int32 * len(tokens))(*tokens)
        if lib.llama_decode(context, lib.llama_batch_get_one(given, len(tokens))) != 0:
            sys.exit("llama.cpp has failed")
        return int(np.ctypeslib.as_array(lib.llama_get_logits_ith(context, -1), (classes,)).argmax())

    def run() -> Figures:
        start = time.perf_counter()
        next_after(ids[:256], True)
        prompt = 256 / (time.perf_counter() - start)
        token, start = next_after(ids[:16], True), time.perf_counter()
        for _ in range(64):
            token = next_after([token], False)
        return {"generating": 64 / (time.perf_counter() - start), "prompt": prompt}
    return run


def peft_round(folder: str, text: str, dtype: str) -> Round:
    import peft
    import torch
    from transformers import LlamaForCausalLM
    ids = ids_of(folder, text)
    batches = itertools.cycle(torch.tensor(ids[:len(ids) // 256 * 256]).reshape(-1, 2, 128))
    before = megabytes("VmRSS")
    model = peft.get_peft_model(LlamaForCausalLM.from_pretrained(folder, dtype=dtype),
                                peft.LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "v_proj"])).train()
    optimizer = torch.optim.AdamW([own for own in model.parameters() if own.requires_grad], lr=1e-3, fused=True)

    def run() -> Figures:
        start, batch = time.perf_counter(), next(batches)
        optimizer.zero_grad()
        loss = model(batch, labels=batch, use_cache=False).loss
        loss.backward()
        optimizer.step()
        return {"loss": loss.item(), "steps": 1 / (time.perf_counter() - start), "peak_mb": megabytes("VmHWM") - before}
    return run


def onnx_round(folder: str, text: str, output: str, batch_size: str, order: str) -> Round:
    import onnxruntime
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.enable_truncation(256)
    tokenizer.no_padding()
    lines, size = Path(text).read_text().split("\n"), int(batch_size)

    def embed() -> np.ndarray:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(lines)]
        places = sorted(range(len(rows)), key=lambda i: len(rows[i]) if order == "sorted" else 0)
        result = np.empty((len(rows), 384), np.float32)
        for own in (places[first:first + size] for first in range(0, len(rows), size)):
            width = max(len(rows[i]) for i in own)
            ids = np.array([rows[i] + [0] * (width - len(rows[i])) for i in own])
            mask = (ids != 0).astype(np.int64)
            states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            result[own] = np.einsum("blf,bl->bf", states, mask.astype(np.float32))
        return result / np.linalg.norm(result, axis=1, keepdims=True)

    def run() -> Figures:
        start = time.perf_counter()
        return {"sentences": len(embed()) / (time.perf_counter() - start)}
    np.save(output, embed())
    return run


def serve(peer: str, *arguments: str) -> None:
    makers: dict[str, Callable[..., Round]] = {"llama": llama_round, "peft": peft_round, "onnx": onnx_round}
    run = makers[peer](*arguments)
    run()
    for _ in itertools.chain([""], sys.stdin):
        print(json.dumps(run()), flush=True)


def peer(*arguments: object) -> list[object]:
    return [sys.executable, __file__, "--peer", *arguments]


def compare(commands: dict[str, Sequence[object]], measures: list[str], rounds: int) -> None:
    """Prints the medians. The ratios are to the fastest peer, round by round."""
    processes = {}
    with contextlib.ExitStack() as running:
        for who, command in commands.items():
            processes[who] = running.enter_context(subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                stderr=None if who.startswith("Ebb") else subprocess.DEVNULL))
            read_figures(processes[who])
        figures: dict[str, list[Figures]] = {who: [] for who in processes}
        for who, process in list(processes.items()) * rounds:
            print(file=process.stdin, flush=True)
            figures[who].append(read_figures(process))
    for measure in measures:
        series = {who: [own[measure] for own in all_rounds] for who, all_rounds in figures.items()}
        best = max((own for who, own in series.items() if not who.startswith("Ebb")), key=statistics.median)
        for who, own in series.items():
            ratio = statistics.median(a / b for a, b in zip(own, best, strict=True))
            memory = f"{figures[who][-1]['peak_mb']:.0f} MB" if "peak_mb" in figures[who][-1] else ""
            print(f"{who:34} {measure:10} {statistics.median(own):8.2f} a second {ratio:5.2f}x {memory}", flush=True)


def check_perplexity(program: str, folder: Path, text: Path, scratch: Path) -> None:
    import gguf
    from safetensors.numpy import save_file
    kind = gguf.GGMLQuantizationType.Q4_0
    rounded = shutil.copytree(folder, scratch / "rounded", ignore=shutil.ignore_patterns("*.safetensors"))
    save_file({name: gguf.quants.dequantize(gguf.quants.quantize(values, kind), kind) if values.ndim == 2 else values
               for name, values in weights_of(folder).items()}, rounded / "model.safetensors")
    for who, own, options in [("bf16", folder, ["--bf16"]), ("8 bits", folder, ["--bits=8"]),
                              ("4 bits", folder, ["--bits=4"]), ("rounded as Q4_0", rounded, [])]:
        figures = json.loads(subprocess.check_output([program, "perplexity", own, text, *options]))
        print(f"{who:34} perplexity {figures['perplexity']:8.3f}", flush=True)


def compare_embeddings(program: str, text: str, scratch: Path, rounds: int) -> None:
    folder, lines = folder_of("sentence-transformers/all-MiniLM-L6-v2"), scratch / "sentences.txt"
    lines.write_text("\n".join(random.Random(0).sample(re.split(r"(?<=[.!?]) ", " ".join(text.split())), 512)))
    commands: dict[str, Sequence[object]] = {
        f"ONNX Runtime, {order}, batches of {size}": peer("onnx", folder, lines, scratch / "peer.npy", size, order)
        for size, order in [(16, "unsorted"), (16, "sorted"), (32, "sorted")]}
    precisions = {"f32": [], "bf16": ["--bf16"], "8 bits": ["--bits=8"]}
    for name, options in precisions.items():
        commands[f"Ebb {name}"] = [program, "embed", folder, lines, "--output", scratch / f"{name}.npy", *options]
    compare(commands, ["sentences"], rounds)
    for name in precisions:
        cosines = (np.load(scratch / f"{name}.npy") * np.load(scratch / "peer.npy")).sum(1)
        print(f"Ebb {name}: the least cosine with ONNX Runtime's embeddings is {cosines.min():.5f}")


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        return serve(*sys.argv[2:])
    tasks = ["generate", "lora", "perplexity", "embed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language_step")
    parser.add_argument("text", type=Path, help="of English prose, 100 kB or more")
    parser.add_argument("--only", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    program, folder = args.language_step, folder_of("HuggingFaceTB/SmolLM2-135M-Instruct")
    with tempfile.TemporaryDirectory() as name:
        scratch, text = Path(name), Path(name, "text.txt")
        text.write_text(args.text.read_text()[:40_000])
        kinds = [("BF16", "--bf16"), ("Q8_0", "--bits=8"), ("Q4_0", "--bits=4")] if "generate" in args.only else []
        for kind, option in kinds:
            write_gguf(folder, kind, scratch / kind)
            compare({f"llama.cpp {kind}": peer("llama", folder, text, scratch / kind, 0),
                     f"llama.cpp {kind}, flash attention": peer("llama", folder, text, scratch / kind, 1),
                     f"Ebb {option}": [program, "generate", folder, text, option]},
                    ["generating", "prompt"], args.rounds)
        if "lora" in args.only:
            # Without instructions for it, PyTorch's bf16 takes 25 times as long as its f32.
            dtypes = ["float32"] + ["bfloat16"] * ("bf16" in Path("/proc/cpuinfo").read_text())
            precisions = {"f32": [], "bf16": ["--bf16"], "4 bits": ["--bf16", "--bits=4"]}
            compare({f"PEFT {dtype}": peer("peft", folder, text, dtype) for dtype in dtypes}
                    | {f"Ebb {own}": [program, "lora", folder, text, *flags] for own, flags in precisions.items()},
                    ["steps"], args.rounds)
        if "perplexity" in args.only:
            check_perplexity(program, folder, text, scratch)
        if "embed" in args.only:
            compare_embeddings(program, args.text.read_text(), scratch, args.rounds)


if __name__ == "__main__":
    main()
