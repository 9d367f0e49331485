"""What `make gpu-bundle` packs: one short run that tests and times the CUDA backend."""

PASSED, FAILED, SKIPPED, MISSED = "passed", "FAILED", "skipped", "missed"
ROW_MARK = "ROW\t"
MODELS = ("resnet50", "mobilenetv2", "bert-base")
# As a share of the largest output. Deep networks with random weights amplify rounding.
TOLERANCES = {"fp16": 5e-2, "fp32": 1e-3, "tf32": 5e-2, "bf16": 0.25}


def report(check: str, outcome: str, detail: str) -> None:
    """Hands one row of the final table to the process that started this one."""
    print(ROW_MARK + "\t".join((check, outcome, " ".join(detail.split()))), flush=True)
