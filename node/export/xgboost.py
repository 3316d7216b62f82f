"""Boosted trees in XGBoost's JSON format, which needs nothing of fedledger to be read."""

import json
import re

import numpy as np

from node.learning.trees.ensemble import NO_SPLIT, Ensemble, Trees

_NO_PARENT = 2**31 - 1


def xgboost_bytes(ensemble: Ensemble, attributes: dict[str, str]) -> bytes:
    """The intercepts go into the first trees, and a number comes out in the label's own unit."""
    columns, margins = ensemble.columns, ensemble.columns.margins
    trees = ensemble.room.at(slice(max(ensemble.steps, 1)))
    mean, deviation = columns.label_scale
    leaves = trees.leaves.astype(np.float64) * deviation
    leaves[0] += (ensemble.intercepts.astype(np.float64) * deviation + mean)[:, None]
    trees = trees._replace(leaves=leaves)
    listed = [
        _tree(trees.at(step).at(margin), step * margins + margin, len(columns.names))
        for step, margin in np.ndindex(len(leaves), margins)
    ]
    classes = str(margins if margins > 1 else 0)
    objective: dict[str, object] = {
        "name": "reg:squarederror" if columns.outputs == 1 else "binary:logistic",
        "reg_loss_param": {"scale_pos_weight": "1"},
    }
    if margins > 1:
        objective = {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": classes}}
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(listed))},
        "iteration_indptr": [*range(0, len(listed) + 1, margins)],
        "tree_info": [*range(margins)] * len(leaves),
        "trees": listed,
    }
    learner = {
        "attributes": attributes,
        "feature_names": [re.sub(r"[\[\]<]", "_", name) for name in columns.names],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {
            "base_score": "0.5" if columns.outputs == 2 else "0",
            "boost_from_average": "0",
            "num_class": classes,
            "num_feature": str(len(columns.names)),
            "num_target": "1",
        },
        "objective": objective,
    }
    return json.dumps({"learner": learner, "version": [2, 0, 0]}, ensure_ascii=False).encode()


def _tree(tree: Trees, number: int, inputs: int) -> dict[str, object]:
    """Without the nodes below one that is not split."""
    inner, nodes, parents, lefts = len(tree.features), [0], [_NO_PARENT], []
    for place, node in enumerate(nodes):  # It grows meanwhile.
        is_split = node < inner and tree.features[node] != NO_SPLIT
        lefts.append(len(nodes) if is_split else -1)
        nodes += [2 * node + 1, 2 * node + 2] * int(is_split)
        parents += [place] * 2 * int(is_split)
    covers, values = (
        np.append(np.zeros(inner), tree.covers),
        np.append(np.zeros(inner), tree.leaves),
    )
    gains = np.zeros(len(covers))
    for node in reversed(range(inner)):
        left, right = 2 * node + 1, 2 * node + 2
        covers[node] = covers[left] + covers[right]
        share = covers[right] / (covers[node] or 1)
        values[node] = values[left] + share * (values[right] - values[left])
        gains[node] = share * covers[left] * (values[right] - values[left]) ** 2
    is_leaf, at = np.less(lefts, 0), np.minimum(nodes, inner - 1)
    return {
        "id": number,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(inputs),
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
        "parents": parents,
        "left_children": lefts,
        "right_children": [left + (left > 0) for left in lefts],
        "split_indices": np.where(is_leaf, 0, tree.features[at]).tolist(),
        "split_conditions": np.where(is_leaf, values[nodes], tree.thresholds[at]).tolist(),
        "default_left": np.where(is_leaf, 0, tree.missing_left[at]).tolist(),
        "split_type": [0] * len(nodes),
        "base_weights": values[nodes].tolist(),
        "loss_changes": gains[nodes].tolist(),
        "sum_hessian": covers[nodes].tolist(),
        **{f"categories{part}": [] for part in ("", "_nodes", "_segments", "_sizes")},
    }
