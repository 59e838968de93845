from itertools import pairwise

import numpy as np
from hypothesis import given, strategies as st
from scipy.sparse import csr_array

from gxgscan.features import burden_codes, burdens


def slow_burdens(counts, starts, weights, bins):
    def level(total):
        if isinstance(bins, list):
            return sum(total >= cut for cut in bins)
        return 2 if bins == 3 and total >= 2 else int(total > 0)

    return [
        [level(sum(weights[v] * max(person[v], 0) for v in range(first, last))) for person in counts.T]
        for first, last in pairwise(starts)
    ]


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=6),
    st.sampled_from([2, 3, [0.75], [0.5, 2.25]]),
    st.sampled_from([3, 10**6]),
    st.integers(0, 1000),
)
def test_burdens_equal_their_slow_twin(monkeypatch, sizes, bins, batch, seed):
    monkeypatch.setattr(burdens, "_CALLS_AT_A_TIME", batch)
    rng, starts = np.random.default_rng(seed), np.cumsum([0, *sizes])
    counts = rng.choice([-1, 0, 0, 0, 1, 2], (starts[-1], 7)).astype(np.int8)
    weights = rng.choice([-0.5, 0, 0.25, 1, 1], starts[-1])
    codes = burden_codes(csr_array(counts), starts, weights, bins)
    assert codes.dtype == np.int8
    assert codes.toarray().tolist() == slow_burdens(counts, starts, weights, bins)


def test_a_sum_past_the_range_of_a_byte_stays_in_the_top_bin():
    assert burden_codes(np.full((200, 1), 2, np.int8), [0, 200], bins=3).toarray().tolist() == [[2]]
