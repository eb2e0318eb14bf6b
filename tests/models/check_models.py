"""Compares public models with transformers and PEFT, in both directions. It needs those, and so is run by hand:

    EBB_PROGRAMS=build/tests .peers/bin/python tests/models/check_models.py TEXT
"""

import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from support import Ebb

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = ["The tide goes out twice a day.", "Ebb", "A longer sentence, with a comma and the number 1,234 in it."]
failures = []


def folder_of(name):
    return snapshot_download(name, allow_patterns=["*.json", "model.safetensors"],
                             ignore_patterns=["onnx/*", "coreml/*"])


def expect(what, got, wanted, tolerance):
    error = (torch.as_tensor(got).double() - torch.as_tensor(wanted).double()).abs().max().item()
    print(f"{what}: off by {error:.1e}", flush=True)
    if not error <= tolerance:
        failures.append(what)


def load(folder, kind=transformers.AutoModelForCausalLM):
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    strays = report["missing_keys"] | report["unexpected_keys"]
    return model, [key for key in strays if "pooler" not in key]  # RoBERTa has none


def check_saved(what, folder, kind, run, wanted, tolerance=1e-3):
    model, strays = load(folder, kind)
    expect(f"{what}, saved by Ebb, has no stray weights", len(strays), 0, 0)
    expect(f"{what}, saved by Ebb", run(model), wanted, tolerance)


def check_causal(ebb, name, targets, text, scratch):
    folder = folder_of(name)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids[0]
    ids, batches = tokens[None, :48].clone(), tokens[:20 * 256].reshape(20, 2, 128).clone()

    def run(inputs, **request):
        save_file(inputs, scratch / "inputs")
        answer = ebb("causal", folder=folder, inputs=scratch / "inputs", outputs=scratch / "outputs", **request)
        return answer, load_file(scratch / "outputs")["logits"].clone()

    model, _ = load(folder)
    answer, logits = run({"ids": ids})
    expect(f"{name}: logits", logits, model(ids).logits, 1e-3)
    greedy = model.generate(ids, max_new_tokens=64, min_new_tokens=64, do_sample=False, pad_token_id=0)
    expect(f"{name}: 64 greedy tokens", answer["tokens"], greedy[0], 0)

    model = peft.get_peft_model(model, peft.LoraConfig(r=8, lora_alpha=16, target_modules=targets))
    model.eval().save_pretrained(scratch / "start")
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=1e-3), []
    for batch in batches:
        optimizer.zero_grad()
        with torch.enable_grad():
            losses.append(model(batch, labels=batch).loss)
            losses[-1].backward()
        optimizer.step()
    answer, logits = run({"ids": ids, "batches": batches}, adapter=scratch / "start", save_adapter=scratch / "adapter",
                         save=scratch / "merged")
    expect(f"{name}: the losses of 20 LoRA steps", answer["losses"], losses, 1e-3)
    adapted = peft.PeftModel.from_pretrained(load(folder)[0], scratch / "adapter")
    expect(f"{name}: Ebb's adapter in PEFT", adapted(ids).logits, logits, 1e-3)
    causal = transformers.AutoModelForCausalLM
    check_saved(f"{name}, merged", scratch / "merged", causal, lambda own: own(ids).logits, logits)
    _, logits = run({"ids": ids}, bits=4, save=scratch / "rounded")
    check_saved(f"{name} in 4 bits", scratch / "rounded", causal, lambda own: own(ids).logits.log_softmax(-1).amax(-1),
                logits.log_softmax(-1).amax(-1), 0.5)


def check_encoder(ebb, name, labels, scratch):
    folder = folder_of(name)
    ebb("encoder", folder=folder, texts=SENTENCES, labels=labels, outputs=scratch / "outputs", save=scratch)
    got = load_file(scratch / "outputs")
    tokenizer = transformers.AutoTokenizer.from_pretrained(scratch / "classifier")
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
    states = load(folder, transformers.AutoModel)[0](**batch).last_hidden_state
    expect(f"{name}: states", got["states"], states, 1e-4)
    means = (states * batch.attention_mask[..., None]).sum(1) / batch.attention_mask.sum(1, keepdim=True)
    embeddings = torch.nn.functional.normalize(means) if "sentence" in name else means
    expect(f"{name}: embeddings", got["embeddings"], embeddings, 1e-4)
    check_saved(f"{name}'s encoder", scratch / "encoder", transformers.AutoModel, lambda own: own(**batch)[0], states)
    classifier = transformers.AutoModelForSequenceClassification
    check_saved(f"{name}'s classifier", scratch / "classifier", classifier, lambda own: own(**batch).logits,
                got["logits"])
    if not labels:
        expect(f"{name}: logits", got["logits"], load(folder, classifier)[0](**batch).logits, 1e-4)


def main():
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    text = Path(sys.argv[1]).read_text()[:30_000]
    with Ebb() as ebb, tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        for name, labels in [("sentence-transformers/all-MiniLM-L6-v2", ["no", "yes"]),
                             ("FacebookAI/roberta-base", list("abc")), ("cross-encoder/ms-marco-MiniLM-L6-v2", [])]:
            check_encoder(ebb, name, labels, Path(tempfile.mkdtemp(dir=scratch)))
        for name, targets in [("distilbert/distilgpt2", ["c_attn"]), (SMOL, ["q_proj", "v_proj"])]:
            check_causal(ebb, name, targets, text, Path(tempfile.mkdtemp(dir=scratch)))
    sys.exit(f"failed: {failures}" if failures else 0)


if __name__ == "__main__":
    main()
