"""Writes a page for each layer, from its public headers. Run it through scripts/reference.

A header appears as it is written, with its comments and its order. libclang finds the parts to cut out: function
bodies, private members, forward declarations and `detail` namespaces.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from clang.cindex import AccessSpecifier, Config, Cursor, CursorKind, Diagnostic, Index

PAGES = Path(__file__).resolve().parent
ROOT = PAGES.parent.parent
TITLES = {  # a page for each of these folders
    "tensor": "Tensors",
    "autograd": "Autograd",
    "nn": "Layers and losses",
    "optim": "Optimizers and schedules",
    "datasets": "Datasets",
    "train": "The training loop",
    "ml": "Statistics and classical models",
    "onnx": "ONNX",
    "models": "Language models",
}

CLASSES = (CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL, CursorKind.UNION_DECL, CursorKind.CLASS_TEMPLATE)
FUNCTIONS = (
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
    CursorKind.CXX_METHOD,
    CursorKind.CONSTRUCTOR,
    CursorKind.DESTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
)
CUT = b"\0"  # stands for a byte that has been cut, so that the parser's offsets stay valid


class Excerpt:
    """The part of one header that a user may rely on."""

    def __init__(self, header: Path, declarations: list[Cursor]) -> None:
        self.header = header
        self.names: list[str] = []
        self.source = bytearray(header.read_bytes())
        for declaration in declarations:
            if declaration.kind == CursorKind.NAMESPACE and declaration.spelling == "ebb":
                self.trim_namespace(declaration)
            else:
                self.cut_declaration(declaration)

    def cut(self, start: int, end: int) -> None:
        self.source[start:end] = CUT * (end - start)

    def cut_declaration(self, declaration: Cursor) -> None:
        """Cuts it with its semicolon, and with the comment right above it."""
        start, end = declaration.extent.start.offset, declaration.extent.end.offset
        lines = self.source[:start].split(b"\n")
        start -= len(lines.pop())
        while lines and lines[-1].lstrip().startswith(b"//"):
            start -= len(lines.pop()) + 1
        self.cut(start, end + self.source.startswith(b";", end))

    def trim_namespace(self, namespace: Cursor) -> None:
        names_before = len(self.names)
        for member in namespace.get_children() if namespace.spelling != "detail" else ():
            if member.kind == CursorKind.NAMESPACE:
                self.trim_namespace(member)
            elif member.kind in CLASSES and not member.is_definition():
                self.cut_declaration(member)
            else:
                self.trim(member)
                self.names.append(member.spelling)
        if len(self.names) == names_before:
            self.cut_declaration(namespace)

    def trim(self, declaration: Cursor) -> None:
        if declaration.kind in CLASSES:
            self.trim_class(declaration)
        elif declaration.kind in FUNCTIONS:
            self.cut_body(declaration)
        elif declaration.kind == CursorKind.FRIEND_DECL:
            for function in declaration.get_children():
                self.cut_body(function)

    def trim_class(self, definition: Cursor) -> None:
        members = list(definition.get_children())
        bases = [member for member in members if member.kind == CursorKind.CXX_BASE_SPECIFIER]
        if bases and all(is_hidden_base(base) for base in bases):
            self.cut(self.source.rindex(b":", 0, bases[0].extent.start.offset), bases[-1].extent.end.offset)

        labels = [member for member in members if member.kind == CursorKind.CXX_ACCESS_SPEC_DECL]
        for member in members:
            if member.access_specifier != AccessSpecifier.PRIVATE:
                self.trim(member)
            elif member.kind.is_declaration() and not is_template_parameter(member):
                self.cut_declaration(member)
        # This also takes the friends and the loose comments of each private section.
        ends = [label.extent.start.offset for label in labels[1:]] + [definition.extent.end.offset - 1]
        for label, end in zip(labels, ends):
            if label.access_specifier == AccessSpecifier.PRIVATE:
                self.cut(label.extent.start.offset, end)

    def cut_body(self, function: Cursor) -> None:
        """Puts a semicolon in place of the body, and of a constructor's initializers."""
        for body in function.get_children():
            if body.kind != CursorKind.COMPOUND_STMT or not self.source.startswith(b"{", body.extent.start.offset):
                continue
            start, depth = body.extent.start.offset, 0
            for token in function.get_tokens():
                depth += (token.spelling in ("(", "{")) - (token.spelling in (")", "}"))
                if token.spelling == ":" and depth == 0:
                    start = min(start, token.extent.start.offset)
            start = len(self.source[:start].rstrip())
            self.cut(start, body.extent.end.offset)
            self.source[start] = ord(";")

    def code(self) -> str:
        lines = []
        for line in self.source.split(b"\n"):
            left = line.replace(CUT, b"").replace(b"[[nodiscard]] ", b"")
            left = left.partition(b"// NOLINT")[0].partition(b"// namespace ")[0].rstrip()
            if (left or not line) and not left.startswith(b"#"):
                lines.append(left.decode())
        return "\n".join(lines).strip() + "\n"


def is_hidden_base(base: Cursor) -> bool:
    return base.access_specifier == AccessSpecifier.PRIVATE or "detail::" in base.type.spelling


def is_template_parameter(member: Cursor) -> bool:
    return member.kind in (CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER)


def read_excerpts(headers: list[Path]) -> list[Excerpt]:
    Config.set_library_file("libclang-19.so.19")
    with tempfile.TemporaryDirectory() as folder:
        include = Path(folder) / "ebb"
        include.symlink_to(ROOT)
        source = "".join(f"#include <ebb/{header.relative_to(ROOT)}>\n" for header in headers)
        unit = Index.create().parse("all.cpp", ["-std=c++20", f"-I{folder}"], [("all.cpp", source)])
        errors = [str(message) for message in unit.diagnostics if message.severity >= Diagnostic.Error]
        if errors:
            sys.exit("\n".join(errors).replace(str(include), str(ROOT)))

        declarations = defaultdict(list)
        for declaration in unit.cursor.get_children():
            declarations[declaration.location.file.name].append(declaration)
        names = [str(include / header.relative_to(ROOT)) for header in headers]
        return [Excerpt(header, declarations[name]) for header, name in zip(headers, names)]


def formatted(sources: list[str]) -> list[str]:
    """Wraps the lines anew, with one run of clang-format for all."""
    border = "\n// The next header\n\n"
    command = ["clang-format-19", f"--assume-filename={ROOT}/excerpt.hpp"]
    result = subprocess.run(command, input=border.join(sources), stdout=subprocess.PIPE, encoding="utf-8", check=True)
    return result.stdout.split(border)


def page(layer: str, excerpts: list[Excerpt]) -> str:
    index, sections = "", ""
    for excerpt, code in zip(excerpts, formatted([excerpt.code() for excerpt in excerpts]), strict=True):
        name = excerpt.header.name
        listed = dict.fromkeys(entry for entry in excerpt.names if not entry.endswith("Options")) or excerpt.names
        entries = ", ".join(f"`{entry}`" for entry in listed).replace("|", "\\|")
        index += f"| [{name}](#{name.replace('.', '')}) | {entries} |\n"
        sections += f"\n## {name}\n\n`#include <ebb/{layer}/{name}>`\n\n```cpp\n{code}```\n"
    return (
        f"# Reference: {TITLES[layer]}\n\n"
        f"`scripts/reference` writes this page from the headers in `{layer}/`. To change it, edit them.\n"
        "The [index](../reference.md) explains the conventions.\n\n"
        f"| Header | Declares |\n|---|---|\n{index}{sections}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is out of date")
    check = parser.parse_args().check

    excerpts = read_excerpts([header for layer in TITLES for header in sorted((ROOT / layer).glob("*.hpp"))])
    stale = []
    for layer in TITLES:
        path = PAGES / f"{layer}.md"
        text = page(layer, [each for each in excerpts if each.header.parent.name == layer and each.names])
        if not check:
            path.write_text(text, encoding="utf-8")
        elif not path.exists() or path.read_text(encoding="utf-8") != text:
            stale.append(str(path.relative_to(ROOT)))
    if stale:
        sys.exit(f"reference: out of date: {', '.join(stale)}. Run scripts/reference.")


if __name__ == "__main__":
    main()
