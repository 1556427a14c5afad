"""Nosrati's random forest: colour features of a pixel and its surroundings, and 20 trees that label it."""

from dataclasses import dataclass

import numpy as np

from prereglib.compiled import kernel

_TREES = 20
_BINS = 8
_FEATURES = 6 + 3 * _BINS


@dataclass(frozen=True, eq=False)
class Forest:
    """scikit-learn's trees, laid end to end so that a few thousand pixels cost no call overhead."""

    roots: np.ndarray
    nodes: np.ndarray
    """(N, 3) int32: the feature tested, and the children. A leaf's are negative."""
    thresholds: np.ndarray
    votes: np.ndarray
    """(N, labels)."""

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """(N, labels) float32, for rows of `pixel_features`."""
        return _vote(self.roots, self.nodes, self.thresholds, self.votes, features)


def train_forest(features: np.ndarray, labels: np.ndarray, seed: int) -> Forest:
    """Every label, numbered from zero, counts equally however many samples it has."""
    from sklearn.ensemble import RandomForestClassifier  # A second to import, and only training needs it.

    classifier = RandomForestClassifier(_TREES, min_samples_leaf=5, class_weight="balanced", random_state=seed)
    trees = [estimator.tree_ for estimator in classifier.fit(features, labels).estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    nodes = [
        np.column_stack([tree.feature, tree.children_left + root, tree.children_right + root])
        for tree, root in zip(trees, roots, strict=True)
    ]
    votes = np.concatenate([tree.value[:, 0] for tree in trees])
    return Forest(
        roots.astype(np.int32),
        np.concatenate(nodes).astype(np.int32),
        np.concatenate([tree.threshold for tree in trees]),
        (votes / votes.sum(axis=1, keepdims=True) / _TREES).astype(np.float32),
    )


def pixel_features(picture: np.ndarray, pixels: np.ndarray, gains: np.ndarray | float = 1.0) -> np.ndarray:
    """Normalised RGB, YCbCr and local histograms (N, 30) at pixels (N, 2), with the light scaled by `gains`."""
    return _features(picture, np.ascontiguousarray(np.rint(pixels), np.int64), np.full(len(pixels), gains, float))


@kernel
def _features(picture: np.ndarray, pixels: np.ndarray, gains: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    features = np.zeros((len(pixels), _FEATURES), np.float32)
    for i in range(len(pixels)):
        for down in range(-4, 5, 2):
            for across in range(-4, 5, 2):
                v, u = min(max(pixels[i, 1] + down, 0), height - 1), min(max(pixels[i, 0] + across, 0), width - 1)
                red, green = min(picture[v, u, 0] * gains[i], 255.0), min(picture[v, u, 1] * gains[i], 255.0)
                blue = min(picture[v, u, 2] * gains[i], 255.0)
                part, luma = 1 / (red + green + blue + 1), 0.299 * red + 0.587 * green + 0.114 * blue
                # The bins span the shares of red and green that tissue has.
                features[i, 6 + min(max(int((red * part - 0.3) * 20), 0), _BINS - 1)] += 1
                features[i, 6 + _BINS + min(max(int((green * part - 0.12) * 30), 0), _BINS - 1)] += 1
                features[i, 6 + 2 * _BINS + int(luma * _BINS / 256)] += 1
                if down == 0 and across == 0:
                    features[i, 0], features[i, 1], features[i, 2] = red * part, green * part, blue * part
                    features[i, 3], features[i, 4], features[i, 5] = luma, 0.564 * (blue - luma), 0.713 * (red - luma)
    return features


@kernel
def _vote(
    roots: np.ndarray, nodes: np.ndarray, thresholds: np.ndarray, votes: np.ndarray, features: np.ndarray
) -> np.ndarray:
    total = np.zeros((len(features), votes.shape[1]), np.float32)
    for root in roots:
        for i in range(len(features)):
            node = root
            while nodes[node, 0] >= 0:
                node = nodes[node, 1 + (features[i, nodes[node, 0]] > thresholds[node])]
            for label in range(votes.shape[1]):
                total[i, label] += votes[node, label]
    return total
