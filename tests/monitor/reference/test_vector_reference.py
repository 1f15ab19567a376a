"""A reference's own rows must measure as later vectors of the same kind will."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from monitor.common.vectors import pack
from monitor.reference.data import Rows
from monitor.reference.vectors import VectorReference
from monitor.state.frame import boxed


def fitted(vectors):
    column = boxed(list(map(pack, vectors)))
    return VectorReference.fit(column, Rows({"emb": column}, {}))


def test_noise_in_many_dimensions_is_not_overfitted():
    vectors = np.random.default_rng(0).normal(size=(3000, 384))
    reference, own = fitted(vectors[:1000])
    later = reference.measure(boxed(list(map(pack, vectors[1000:]))))
    assert ks_2samp(own[""], later[""]).statistic < 0.12
    for topic in set(later[".topic"]):
        assert (own[".topic"] == topic).mean() == pytest.approx((later[".topic"] == topic).mean(), abs=0.05)


def test_rows_of_one_document_do_not_make_the_next_document_look_far():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(200, 32)).repeat(10, 0) + 0.3 * random.normal(size=(2000, 32))
    reference, own = fitted(vectors[:1000])
    later = reference.measure(boxed(list(map(pack, vectors[1000:]))))
    assert np.median(later[""]) == pytest.approx(np.median(own[""]), abs=0.03)


@pytest.mark.parametrize("vectors", [[[1.0, 2.0]], [[1.0, 2.0]] * 50, [[0.0, 0.0]] * 3, [None] * 3])
def test_a_reference_with_one_vector_or_none_can_be_fitted(vectors):
    reference, _ = fitted(vectors)
    [distance] = reference.measure(boxed([pack([2.0, -1.0])]))[""]
    assert np.isnan(distance) if reference.problem else distance == pytest.approx(1)
    assert bool(reference.problem) == (vectors[0] != [1.0, 2.0])
