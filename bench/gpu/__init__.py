"""What `make gpu-bundle` packs: one short run that tests and times the CUDA backend."""

PASSED, FAILED, SKIPPED, MISSED = "passed", "FAILED", "skipped", "missed"
ROW_MARK = "ROW\t"


def report(check: str, outcome: str, detail: str) -> None:
    """Hands one row of the final table to the process that started this one."""
    print(ROW_MARK + "\t".join((check, outcome, " ".join(detail.split()))), flush=True)
