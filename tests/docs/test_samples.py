"""Every sample in the manual is taken from its page and run, but for those in `samples.NOT_RUN`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import NOT_RUN, PAGES, ROOT, SAMPLES, can_run, commands_of

import planish
from support.command import BUILD

HERE = Path(__file__).parent
SCRIPTED_PAGES = sorted({sample.page for sample in SAMPLES if sample.language in ("python", "sh")})
COMMANDS = [line for sample in SAMPLES if sample.language == "sh" for line in commands_of(sample)]

# What the samples take for granted. `main` calls `follow`, which holds them.
GIVEN_CPP = """
#include <planish/planish.hpp>
struct Frame { const float* pixels; };
struct Quit {};
float image[3 * 224 * 224];
const float* pixels = image;
const Frame frames[] = {{pixels}, {pixels}};
const std::vector<planish::Input> inputs{{"x", planish::TensorView(pixels, {1, 3, 224, 224})}};
const std::vector<float> features(4);
const std::vector<std::byte> bytes = planish::parse("model.onnx").serialize();
const planish::Engine engine = planish::build("model.onnx");
bool quitting;
void draw_bar(double) {}
void show(int64_t) {}
void *stream, *x, *y;
size_t y_bytes;
planish::Shape shape;
void follow();
int main() {
  planish::build("examples/digits/digits.onnx").save("digits.planish");
  follow();
}
"""
GIVEN_C = """
#include <planish/planish.h>
#include <stdio.h>
#include <stdlib.h>
float pixels[3 * 224 * 224];
PlanishContext* classifier;
void check(PlanishError* error) { if (error) exit(fputs(planish_error_message(error), stderr) | 1); }
void show(int64_t label, float probability) { printf("%d:%g ", (int)label, probability); }
void follow(void);
int main(void) {
  const PlanishSource source = {sizeof source, "labeller.onnx"};
  const PlanishTensor rows = {PLANISH_FLOAT32, 0, 2, {2, 2}, (float[]){0.25f, 0.75f, 1, 0}};
  PlanishEngine* engine;
  check(planish_load(&source, NULL, &engine));
  check(planish_context_new(engine, NULL, &classifier));
  planish_engine_free(engine);
  check(planish_context_set_input(classifier, 0, &rows));
  check(planish_context_run(classifier, NULL));
  follow();
}
"""


def call(*arguments, **options):
    __tracebackhide__ = True
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def placed(sample):
    return f'#line {sample.line} "{sample.page}"\n{sample.code}'


def is_internal(sample):
    return '#include "' in sample.code


def program(samples, given):
    """Each sample sees the variables of those before it on its page, and may declare them again."""
    top, bodies = given, {}
    for sample in samples:
        if re.search(r"^static ", sample.code, re.MULTILINE):
            top += placed(sample)
            continue
        top += "".join(re.findall(r"^#include.*\n", sample.code, re.MULTILINE))
        body = re.sub(r"^#include.*", "", placed(sample), flags=re.MULTILINE)
        bodies.setdefault(sample.page, []).append(body if can_run(sample.code) else f"if (0) {{\n{body}}}\n")
    pages = ["".join(f"{{\n{body}" for body in page) + "}" * len(page) for page in bodies.values()]
    return top + "void follow(void) {\n" + "\n".join(pages) + "}\n"


def output_of_program(compiler, language, source):
    linking = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lplanish"]
    call(*compiler.split(), "-x", language, "-", f"-I{ROOT}/include", *linking, "-o", "program", input=source)
    return call("./program")


def test_no_block_escapes():
    # The crate runs its page as a documentation test.
    languages = {sample.language for sample in SAMPLES if sample.page != "docs/rust.md"}
    assert languages <= {"python", "sh", "cpp", "c", "text"}
    fences = sum(len(re.findall("```|~~~", (ROOT / page).read_text())) for page in PAGES)
    assert fences == 2 * len(SAMPLES)
    codes = COMMANDS + [sample.code for sample in SAMPLES if sample.language != "sh"]
    assert [pattern for pattern in NOT_RUN if not any(re.search(pattern, code) for code in codes)] == []


@pytest.mark.parametrize("page", SCRIPTED_PAGES)
def test_python_and_shell(page, in_scene, request):
    if any("onnxruntime" in sample.code for sample in SAMPLES if sample.page == page):
        request.getfixturevalue("ort_library")
    variables = {
        "PATH": os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(planish.__file__).parents[1]),
    }
    call(sys.executable, HERE / "follow.py", page, env=os.environ | variables)


@pytest.mark.unsanitized("a sample is built without the runtime that the library then needs")
def test_cpp(in_scene):
    samples = [sample for sample in SAMPLES if sample.language == "cpp" and not is_internal(sample)]
    output_of_program("c++ -std=c++20", "c++", program(samples, GIVEN_CPP))
    assert planish.load("model.planish").inputs[0].shape == (1, 3, 224, 224)
    assert "QuantizeLinear" in planish.inspect("int8.onnx").operators


@pytest.mark.unsanitized("a sample is built without the runtime that the library then needs")
def test_c(in_scene):
    source = program([sample for sample in SAMPLES if sample.language == "c"], GIVEN_C)
    assert output_of_program("cc -std=c99 -pedantic -Wall -Werror", "c", source) == "3:0.25 7:0.75 3:1 7:0 "


def test_additions_to_the_library_compile():
    source = "".join(placed(sample) for sample in SAMPLES if is_internal(sample))
    folders = [f"-I{ROOT}/include", f"-I{ROOT}/src"]
    call("c++", "-std=c++20", "-fsyntax-only", "-Wall", "-Werror", *folders, "-x", "c++", "-", input=source)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_make_targets_exist(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    text = (ROOT / page).read_text()
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        path = (ROOT / page).parent / file if file else ROOT / page
        assert path.exists()
        assert not anchor or anchor in anchors(path)
    targets = " ".join(
        re.findall(r"^(\w[\w -]*):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    ).split()
    named = re.findall(r"`make ([\w-]+)", text) + [
        line.split()[1] for line in COMMANDS if line.startswith("make ") and line in text
    ]
    assert set(named) <= set(targets)
