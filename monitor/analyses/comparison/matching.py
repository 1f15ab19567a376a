"""Finding the pairs that one outcome made with both versions."""

import msgspec
import numpy as np

from detectors.column import Array
from monitor.model.pairs import PairFrame


def netted(pairs: PairFrame) -> tuple[PairFrame, dict[tuple[int, str, bytes], int]]:
    """One version's pairs without those that cancel out, and the row of each by time, id and outcome."""
    keys = zip(
        pairs.times.tolist(),
        pairs.id.tolist(),
        map(msgspec.msgpack.Encoder(order="sorted").encode, pairs.outcome.tolist()),
        strict=True,
    )
    firsts: dict[tuple[int, str, bytes], int] = {}
    groups = [firsts.setdefault(key, row) for row, key in enumerate(keys)]
    if len(firsts) == len(pairs):
        return pairs, firsts
    weights = np.bincount(groups, pairs.weight, len(pairs)).astype(np.int64)
    kept = [key for key, row in firsts.items() if weights[row]]
    standing = PairFrame(pairs.times, pairs.columns | {"weight": weights}).take(weights != 0)
    return standing, {key: row for row, key in enumerate(kept)}


def match(champion: PairFrame, challenger: PairFrame) -> tuple[PairFrame, PairFrame, PairFrame]:
    """Each version's standing pairs, then the champion's shared ones with `rival` and `rival_loss`.

    An outcome's pairs have its time, and pairs of one time are released together, so none has to wait.
    """
    (champion, own_rows), (challenger, rival_rows) = netted(champion), netted(challenger)
    found = [(row, rival_rows[key]) for key, row in own_rows.items() if key in rival_rows]
    rows: Array = np.array(found, np.intp).reshape(-1, 2)
    own, rival = rows[champion.weight[rows[:, 0]] == challenger.weight[rows[:, 1]]].T
    shared = champion.take(own)
    shared.columns |= {"rival": challenger.payload[rival], "rival_loss": challenger["loss"][rival]}
    return champion, challenger, shared
