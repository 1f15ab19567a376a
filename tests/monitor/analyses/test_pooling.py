import numpy as np
import pytest

from monitor.analyses.scorers.neural.pooling import pooling
from monitor.common.errors import InputError

TOKENS = np.array([[1.0, 8], [5, 0], [3, 2], [1, 4]])


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [2.5, 3.5]),
        ({"pooling_mode": "cls"}, [1, 8]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, 8]),
        ({"pooling_mode": "max"}, [5, 8]),
        ({"pooling_mode": "lasttoken"}, [1, 4]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, [5, 7]),
        ({"pooling_mode_weightedmean_tokens": True}, [2.4, 3]),
        ({"pooling_mode": ["mean", "cls"]}, [2.5, 3.5, 1, 8]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, [5, 8, 2.5, 3.5]),
    ],
)
def test_both_spellings_of_the_config_choose_the_pooling(config, expected):
    assert pooling(config)(TOKENS) == pytest.approx(expected)


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match="'attention' is not one of cls"):
        pooling({"pooling_mode": "attention"})
