"""Translates the C interface into the Rust crate's `sys.rs`. Run it after a change to a C header."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGET = ROOT / "rust/src/sys.rs"

PRELUDE = """\
//! The C interface, which its headers document. `scripts/rust_declarations.py` writes this file.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};
"""
SCALARS = {
    "char": "c_char", "void": "c_void", "size_t": "usize", "float": "f32", "double": "f64",
    "int32_t": "i32", "int64_t": "i64", "uint32_t": "u32", "uint64_t": "u64",
}  # fmt: skip
# A constant has the type of the field that takes it.
CONSTANT_TYPES = {
    r".*MAX_RANK": "usize",
    r"PLUGIN_VERSION": "u32",
    r"(BUILD|LOAD|SAVE|BATCHING|GENERATOR|INFERER)_.*": "u64",
    r".*": "i32",
}


def rust_type(c_type: str) -> str:
    pointee, star, qualifier = c_type.strip().rpartition("*")
    if not star:
        name = qualifier.split()[-1]
        return SCALARS.get(name, name)
    is_const = "const" in pointee.rpartition("*")[2].split()
    return f"*{'const' if is_const else 'mut'} {rust_type(pointee)}"


def signature(result: str, parameters: str) -> str:
    listed = [variable(each) for each in parameters.split(",") if each != "void"]
    return f"({', '.join(listed)})" + ("" if result.strip() == "void" else f" -> {rust_type(result)}")


def named_type(declaration: str) -> tuple[str, str]:
    if found := re.fullmatch(r"(.+) \(\*(\w+)\)\((.*)\)", declaration.strip()):
        return found[2], f'Option<unsafe extern "C" fn{signature(found[1], found[3])}>'
    found = re.fullmatch(r"(.+) (\w+)(?:\[(\w+)\])?", declaration.strip())
    assert found, declaration
    return found[2], f"[{rust_type(found[1])}; {found[3]}]" if found[3] else rust_type(found[1])


def variable(declaration: str) -> str:
    return ": ".join(named_type(declaration))


def constant(name: str, value: str) -> str:
    kind = next(kind for pattern, kind in CONSTANT_TYPES.items() if re.fullmatch(pattern, name))
    return f"pub const PLANISH_{name}: {kind} = {value};"


def type_definition(statement: str) -> str:
    if found := re.fullmatch(r"struct (\w+) \{(.*);\s*\} \1", statement):
        fields = "".join(f"    pub {variable(field)},\n" for field in found[2].split(";"))
        return f"#[repr(C)]\n#[derive(Clone, Copy, Debug, Default)]\npub struct {found[1]} {{\n{fields}}}"
    if found := re.fullmatch(r"struct (\w+) \1", statement):
        return f"#[repr(C)]\npub struct {found[1]}([u8; 0]);"
    return "pub type {} = {};".format(*named_type(statement))


def declarations() -> str:
    source = "".join((ROOT / "include/planish" / name).read_text() for name in ("plugin.h", "planish.h"))
    source = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", source, flags=re.DOTALL)
    constants = [constant(*found) for found in re.findall(r"#define PLANISH_(\w+) (\d+)", source)]
    # What is marked for export is a plugin's to define.
    source = " ".join(re.sub(r"^(#|PLANISH_PLUGIN_EXPORT).*", "", source, flags=re.MULTILINE).split())
    types, functions = [], []
    for statement in re.findall(r" ?((?:[^;{]|\{.*?\})+);", source):
        if statement.startswith("typedef "):
            types.append(type_definition(statement.removeprefix("typedef ")))
        else:
            result, name, parameters = re.split(r" (planish_\w+)\( ?", statement.removesuffix(")"))
            functions.append(f"    pub fn {name}{signature(result, parameters)};\n")
    block = f'unsafe extern "C" {{\n{"".join(functions)}}}\n'
    return "\n\n".join([PRELUDE.rstrip(), "\n".join(constants), *types, block])


if __name__ == "__main__":
    TARGET.write_text(declarations())
