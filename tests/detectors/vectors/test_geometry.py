"""Distances, topics and the map, against scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from detectors.vectors.clusters import Clusters
from detectors.vectors.neighbours import NEIGHBOURS, directions, distances
from detectors.vectors.plane import to_plane
from tests.support.vectors import embeddings


def test_the_distance_is_the_mean_cosine_distance_to_the_nearest_other_anchors():
    anchors, later = directions(embeddings(200, 1))[0], 7.0 * embeddings(50, 2).astype(float)
    search = NearestNeighbors(n_neighbors=NEIGHBOURS, metric="cosine").fit(anchors)
    assert distances(directions(later)[0] @ anchors.T) == pytest.approx(search.kneighbors(later)[0].mean(1))
    assert distances(anchors @ anchors.T) == pytest.approx(search.kneighbors()[0].mean(1))


def test_the_plane_is_that_of_the_first_two_principal_components():
    vectors = embeddings(300, 1, dimensions=64).astype(float)
    places, shown = to_plane(vectors)
    exact = PCA(2, svd_solver="full")
    expected = pdist(exact.fit_transform(vectors))
    assert pdist(places) / pdist(places).max() == pytest.approx(expected / expected.max(), abs=1e-6)
    assert shown == pytest.approx(exact.explained_variance_ratio_.sum())
    assert not to_plane(np.ones((3, 4)))[0].any()


def test_topics_are_the_clouds_that_made_the_vectors():
    random = np.random.default_rng(0)
    clouds = random.integers(8, size=600)
    vectors = random.normal(size=(8, 64))[clouds] + 0.5 * random.normal(size=(600, 64))
    assert adjusted_rand_score(clouds[300:], Clusters.fit(vectors[:300]).of(vectors[300:])) == 1
