"""The report of a search within an error budget."""

import copy
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Scores one sample's outputs against those in fp32. An array of scores counts as its mean.
Metric = Callable[[Mapping[str, Any], Mapping[str, Any]], Any]


@dataclass(frozen=True)
class SampleError:
    sample: str
    # For floats, the root mean square of the difference over that of the float32 model's output. For other
    # tensors, the share of elements that differ.
    error: float


@dataclass(frozen=True)
class LayerPrecision:
    name: str
    op: str
    format: str
    # An estimate of the error that it would cause alone, by the default measure.
    error: float
    fp32_seconds: float
    seconds: float


@dataclass(frozen=True)
class Trial:
    """An engine that was built and judged on the way."""

    error: float
    speedup: float


@dataclass(frozen=True)
class PrecisionReport:
    """What a search chose and measured. Printing it gives tables."""

    max_error: float
    # The mean over the judged samples, for the worst output or by the metric.
    error: float
    # Empty with a metric.
    output: str
    worst: SampleError
    # Beside Planish's own fp32, on the machine that searched.
    speedup: float
    fp32_seconds: float
    seconds: float
    calibration_samples: int
    judged_samples: int
    search_seconds: float
    layers: list[LayerPrecision] = field(repr=False)
    trials: list[Trial] = field(repr=False)
    _json: str = field(repr=False)
    _text: str = field(repr=False)
    _html: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    def to_json(self) -> str:
        return self._json

    def to_html(self) -> str:
        """A page that stands alone, with a plot of error against speed."""
        return self._html


def read_report(as_json: str, as_text: str, as_html: str) -> PrecisionReport:
    members = json.loads(as_json)
    members["worst"] = SampleError(**members["worst"])
    members["layers"] = [LayerPrecision(**layer) for layer in members["layers"]]
    members["trials"] = [Trial(**trial) for trial in members["trials"]]
    return PrecisionReport(**members, _json=as_json, _text=as_text, _html=as_html)


def score(metric: Metric, actual: Mapping[str, Any], expected: Mapping[str, Any]) -> float:
    # The fp32 outputs serve every trial, so a metric must not be able to change them.
    return float(np.mean(metric(copy.deepcopy(actual), copy.deepcopy(expected))))
