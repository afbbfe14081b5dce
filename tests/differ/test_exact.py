import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from upshift.differ.exact import Tally, benjamini_hochberg, fisher_p, stratified_p, wilson


def tallies(most=60):
    return st.integers(1, most).flatmap(lambda total: st.builds(Tally, st.integers(0, total), st.just(total)))


@given(tallies(), tallies())
def test_fisher_agrees_with_scipy(a, b):
    table = [[a.passed, a.total - a.passed], [b.passed, b.total - b.passed]]
    assert fisher_p(a, b) == pytest.approx(stats.fisher_exact(table, alternative="greater").pvalue)


@pytest.mark.parametrize("n", [1, 3, 5, 7, 20])
def test_one_failure_against_none_is_exactly_a_half(n):
    assert fisher_p(Tally(n, n), Tally(n - 1, n)) == 0.5


@given(tallies())
def test_wilson_agrees_with_scipy(tally):
    assert wilson(tally) == pytest.approx(tuple(stats.binomtest(*tally).proportion_ci(method="wilson")), abs=1e-9)


@given(st.lists(st.tuples(tallies(4), tallies(4)), min_size=1, max_size=3))
def test_the_suite_test_agrees_with_counting_every_table(pairs):
    laws = [stats.hypergeom.pmf(range(5), a.total + b.total, a.passed + b.passed, b.total) for a, b in pairs]
    seen, expected = sum(b.passed for _, b in pairs), 0
    for table in itertools.product(*map(enumerate, laws)):
        chance = 1
        for _, part in table:
            chance *= part
        expected += chance * (sum(passes for passes, _ in table) <= seen)
    assert stratified_p(pairs) == pytest.approx(expected)


@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=20))
def test_benjamini_hochberg_agrees_with_scipy(values):
    level = 0.0412345
    expected = {str(index) for index, p in enumerate(stats.false_discovery_control(values)) if p <= level}
    assert benjamini_hochberg({str(index): p for index, p in enumerate(values)}, level) == expected
