"""Classifiers fitted to scikit-learn's digits, converted with skl2onnx's defaults (ZipMap too)."""

from functools import partial
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from bench.zoo.classical import PIXELS
from bench.zoo.export import Writer


def write_fitted(classifier: BaseEstimator, path: Path, **options: bool) -> None:
    pixels, labels = load_digits(return_X_y=True)
    classifier.fit(pixels.astype(np.float32), labels)
    inputs = [("pixels", FloatTensorType([None, PIXELS]))]
    model = to_onnx(classifier, initial_types=inputs, options=options or None)
    path.write_bytes(model.SerializeToString())


def write_pipeline(path: Path) -> None:
    steps = SimpleImputer(), StandardScaler(), PCA(32, random_state=0), Normalizer(), LogisticRegression()
    write_fitted(make_pipeline(*steps), path)


def write_forest(path: Path, **options: bool) -> None:
    write_fitted(RandomForestClassifier(random_state=0), path, **options)


WRITERS: dict[str, Writer] = {
    "sklearn-pipeline": write_pipeline,
    "random-forest": write_forest,
    "random-forest-tensors": partial(write_forest, zipmap=False),
}
