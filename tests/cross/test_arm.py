import re
import subprocess

import pytest

# QEMU's name for each processor, and the kernels that it must get.
PROCESSORS = {"max": "neon+int8+bf16+smmla+bfmmla", "neoverse-n1": "neon+int8", "cortex-a53": "neon"}
# The inner loop of each register tile: its file, its function, and its multiplying instruction.
TILES = {
    "fp32, 6 x 16": ("fp32", r"multiply_tiles<6, 16>", "fmla"),
    "fp32, 8 x 12": ("neon", r"multiply_interleaved_tile", "fmla"),
    "int8, SDOT": ("int8", r"multiply_tiles<[^,]*dot_int8\b.*, 6, 4>", "sdot"),
    "int8, i8mm": ("neon", r"multiply_int8_tile<6>", "smmla"),
    "bf16, BFDOT": ("bf16", r"native::multiply_tile<6, 4>", "bfdot"),
    "bf16, BFMMLA": ("neon", r"multiply_bf16_tile<6>", "bfmmla"),
}


def run_cpp_tests(arm, processor, pattern):
    environment = {"QEMU_CPU": processor, "PLANISH_TEST_KERNELS": PROCESSORS[processor]}
    arm.run(
        "tests/planish_tests",
        "--gtest_brief=1",
        f"--gtest_filter={pattern}",
        environment=environment,
        timeout=3600,
    )


@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_micro_kernels_of(arm, processor):
    run_cpp_tests(arm, processor, "FastKernels.AreThoseExpected:FastKernels.EveryMicroKernel*")


def test_the_c_interface_and_files(arm):
    run_cpp_tests(arm, "max", "C.*:File.*:Source.*")


def test_thoroughly_all_the_cpp_tests(arm):
    run_cpp_tests(arm, "max", "*")


@pytest.mark.parametrize("processor", ["neoverse-n1", "cortex-a53"])
def test_thoroughly_the_integer_kernels_of(arm, processor):
    run_cpp_tests(arm, processor, "FastKernels.*Integer*")


def inner_loop(arm, file, function, instruction):
    """The shortest loop of that function that has a whole tile of those instructions, without its branch."""
    compiled = arm.build / f"src/CMakeFiles/planish.dir/backends/cpu/gemm/kernels/{file}.cpp.o"
    listing = subprocess.check_output(
        ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", compiled], text=True
    )
    (body,) = [each for each in listing.split("\n\n") if re.match(rf"\w+ <.*N_NEON::.*{function}.*>:", each)]
    lines = {
        int(place, 16): text.split("//")[0]
        for place, text in re.findall(r"^ +(\w+):\t(.*)", body, re.MULTILINE)
    }
    branches = [
        (int(found[1], 16), end) for end, text in lines.items() if (found := re.search(r"\s(\w+) <", text))
    ]
    loops = [[text for place, text in lines.items() if start <= place < end] for start, end in branches]
    return min((loop for loop in loops if "".join(loop).count(instruction) >= 24), key=len)


@pytest.mark.parametrize("tile", TILES)
def test_a_tile_stays_in_registers_and_keeps_the_multipliers_busy(arm, tile):
    loop = inner_loop(arm, *TILES[tile])
    assert [line for line in loop if re.search(r"\bsp\b|^st", line)] == []

    # By LLVM's model, a Neoverse V1 can start four of any of these in a cycle.
    line = ["llvm-mca-19", "-mtriple=aarch64", "-mcpu=neoverse-v1", "-iterations=100"]
    cycles = int(
        re.search(r"Total Cycles: +(\d+)", subprocess.check_output(line, input="\n".join(loop), text=True))[1]
    )
    per_cycle = 100 * "".join(loop).count(TILES[tile][2]) / cycles
    print(f"{tile}: {per_cycle:.1f} a cycle")
    assert per_cycle > 3
