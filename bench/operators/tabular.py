"""Classical machine learning, on a table of ten thousand rows."""

from typing import Any

import numpy as np

from bench.operators.row import Row, const, data, indices, op

ROW_COUNT, FEATURES, CLASSES, SUPPORT_VECTORS = 10000, 32, 4, 200
TABLE = data(ROW_COUNT, FEATURES)
FEW_ROWS = data(ROW_COUNT // 10, FEATURES)


def ml(title: str, *operands: Any, **attributes: Any) -> Row:
    return op(f"ai.onnx.ml::{title}", *operands, **attributes)


def numbers(count: int) -> list[float]:
    return [float(value) for value in np.random.default_rng(count).uniform(-1, 1, count)]


def forest(trees: int = 50, depth: int = 6) -> dict[str, Any]:
    size, first_leaf = 2 ** (depth + 1) - 1, 2**depth - 1
    nodes = [(tree, node) for tree in range(trees) for node in range(size)]
    leaves = [(tree, node) for tree, node in nodes if node >= first_leaf]
    return {
        "n_targets": 1,
        "nodes_treeids": [tree for tree, _ in nodes],
        "nodes_nodeids": [node for _, node in nodes],
        "nodes_featureids": [(7 * tree + 3 * node) % FEATURES for tree, node in nodes],
        "nodes_values": numbers(len(nodes)),
        "nodes_modes": ["BRANCH_LEQ" if node < first_leaf else "LEAF" for _, node in nodes],
        "nodes_truenodeids": [2 * node + 1 if node < first_leaf else 0 for _, node in nodes],
        "nodes_falsenodeids": [2 * node + 2 if node < first_leaf else 0 for _, node in nodes],
        "target_treeids": [tree for tree, _ in leaves],
        "target_nodeids": [node for _, node in leaves],
        "target_ids": [0] * len(leaves),
        "target_weights": numbers(len(leaves)),
    }


RADIAL = {
    "kernel_type": "RBF",
    "kernel_params": [0.03, 0.0, 3.0],
    "support_vectors": numbers(SUPPORT_VECTORS * FEATURES),
}

ROWS = [
    ml("ArrayFeatureExtractor", TABLE, const([1, 5, 7, 20])),
    ml("Binarizer", TABLE),
    ml("FeatureVectorizer", TABLE, TABLE, inputdimensions=[FEATURES, FEATURES]),
    ml("Imputer", TABLE, imputed_value_floats=numbers(FEATURES), replaced_value_float=float("nan")),
    ml("Normalizer", TABLE, norm="L2"),
    ml("Scaler", TABLE, offset=numbers(FEATURES), scale=numbers(FEATURES)),
    ml(
        "LabelEncoder", indices(100, 10 * ROW_COUNT), keys_int64s=list(range(100)), values_floats=numbers(100)
    ),
    ml("OneHotEncoder", indices(50, ROW_COUNT), cats_int64s=list(range(50))),
    ml("LinearRegressor", TABLE, coefficients=numbers(FEATURES), intercepts=[0.5]),
    ml(
        "LinearClassifier",
        TABLE,
        coefficients=numbers(CLASSES * FEATURES),
        intercepts=numbers(CLASSES),
        classlabels_ints=list(range(CLASSES)),
        post_transform="SOFTMAX",
        outputs=2,
    ),
    ml(
        "SVMRegressor",
        FEW_ROWS,
        n_supports=SUPPORT_VECTORS,
        coefficients=numbers(SUPPORT_VECTORS),
        rho=[0.1],
        **RADIAL,
    ),
    ml(
        "SVMClassifier",
        FEW_ROWS,
        vectors_per_class=[SUPPORT_VECTORS // CLASSES] * CLASSES,
        coefficients=numbers((CLASSES - 1) * SUPPORT_VECTORS),
        rho=numbers(CLASSES * (CLASSES - 1) // 2),
        classlabels_ints=list(range(CLASSES)),
        outputs=2,
        **RADIAL,
    ),
    ml("TreeEnsembleRegressor", TABLE, **forest()),
    op(
        "TfIdfVectorizer",
        indices(1000, 100, 500),
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=list(range(1000)),
        pool_int64s=list(range(1000)),
    ),
]
