"""Exports public models from PyTorch, each with both exporters, and with PyTorch's outputs and gradients.

    python onnx_models.py FOLDER [--only bert gpt2]

It writes NAME.onnx with the TorchScript exporter and NAME-dynamo.onnx with the newer one. NAME-BATCH.safetensors has
the inputs `in.0`, ..., the output `out`, and under `grad.` the gradients of sum(out * `upstream`). Exporters rename
weights, so `size.` has the sum of each one's magnitudes, by which tests/onnx/check_models.py finds it.
"""

import argparse
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from other_kinds import WordLstm
from safetensors.torch import save_file
from torch import Tensor, nn


class FirstOutput(nn.Module):
    """Passes the inputs to a model of transformers by name."""

    def __init__(self, model: nn.Module, *names: str, **options: bool) -> None:
        super().__init__()
        self.model, self.names, self.options = model, names, options

    def forward(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        inputs = dict(zip(self.names, (first, second)))
        if second is not None and "decoder_input_ids" in inputs:  # without a mask, it calls what an exporter lacks
            inputs["decoder_attention_mask"] = torch.ones_like(second)
        return self.model(**inputs, **self.options)[0]


def pretrained(kind: str, name: str, *inputs: str, **options: bool) -> Callable[[], nn.Module]:
    return lambda: FirstOutput(getattr(transformers, kind).from_pretrained(name), *inputs, **options)


def mobilenet() -> nn.Module:
    """MobileNetV2 with random weights, whose running statistics have seen some batches."""
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False, initializer_range=0.2)
    model = FirstOutput(transformers.MobileNetV2ForImageClassification(config), "pixel_values")
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(torch.randn(4, 3, 224, 224))
    return model


def images(batch: int) -> tuple[Tensor, ...]:
    return (torch.randn(batch, 3, 224, 224),)


def sentences(batch: int) -> tuple[Tensor, ...]:
    lengths = 128 - 9 * torch.arange(batch)
    return torch.randint(1000, 9000, (batch, 128)), (torch.arange(128) < lengths[:, None]).long()


def speech(batch: int) -> tuple[Tensor, ...]:
    return torch.randn(batch, 80, 3000), torch.randint(1000, 9000, (batch, 16))


@dataclass(frozen=True)
class Family:
    model: Callable[[], nn.Module]
    inputs: Callable[[int], tuple[Tensor, ...]]
    batch: int
    has_length: bool = False  # the second axis of each input is dynamic too


FAMILIES = {
    "resnet": Family(pretrained("AutoModelForImageClassification", "microsoft/resnet-50", "pixel_values"), images, 8),
    "mobilenet": Family(mobilenet, images, 16),
    "lstm": Family(WordLstm, lambda batch: (torch.randint(10_000, (batch, 32)),), 16),
    "bert": Family(pretrained("AutoModel", "google-bert/bert-base-uncased", "input_ids", "attention_mask"),
                   sentences, 8, has_length=True),
    "gpt2": Family(pretrained("AutoModelForCausalLM", "distilbert/distilgpt2", "input_ids", "attention_mask",
                              use_cache=False), sentences, 4, has_length=True),
    "whisper": Family(pretrained("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", "input_features",
                                 "decoder_input_ids", use_cache=False), speech, 2),
}


def export(name: str, family: Family, model: nn.Module, folder: Path) -> None:
    example = family.inputs(2)
    names = [f"input{i}" for i in range(len(example))]
    axes = {0: "batch", 1: "length"} if family.has_length else {0: "batch"}
    torch.onnx.export(model, example, folder / f"{name}.onnx", input_names=names, dynamo=False, opset_version=14,
                      dynamic_axes=dict.fromkeys(names, axes))
    torch.onnx.export(model, example, folder / f"{name}-dynamo.onnx", input_names=names, dynamo=True, verbose=False,
                      dynamic_shapes=tuple(axes for _ in names))


def write_case(model: nn.Module, inputs: tuple[Tensor, ...], path: Path, with_gradients: bool) -> None:
    with torch.set_grad_enabled(with_gradients):
        out = model(*(x.requires_grad_(x.is_floating_point()) for x in inputs))
    case = {f"in.{i}": x.detach() for i, x in enumerate(inputs)} | {"out": out.detach().contiguous()}
    if with_gradients:
        case["upstream"] = torch.randn(out.shape)
        out.backward(case["upstream"])
        for key, x in [*model.named_parameters(), *((f"in.{i}", x) for i, x in enumerate(inputs))]:
            if x.grad is not None:
                case |= {f"grad.{key}": x.grad.contiguous(), f"size.{key}": x.detach().double().abs().sum()}
    save_file(case, path)


def fetch_minilm(folder: Path) -> None:
    """Xenova's own file, with inputs for it."""
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx")
    for batch in (1, 8):
        ids, mask = sentences(batch)
        save_file({"in.0": ids, "in.1": mask, "in.2": torch.zeros_like(ids)}, folder / f"minilm-{batch}.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    fetch_minilm(args.folder)
    for name in args.only:
        torch.manual_seed(0)
        family = FAMILIES[name]
        model = family.model().eval()
        for batch in (1, family.batch):
            write_case(model, family.inputs(batch), args.folder / f"{name}-{batch}.safetensors", batch == 1)
        export(name, family, model, args.folder)


if __name__ == "__main__":
    main()
