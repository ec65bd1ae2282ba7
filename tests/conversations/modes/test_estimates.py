from random import Random

import pytest

from conversations.modes.estimates import difference, ratio

TRIALS = 400


def costs(random, count, factor=1.0):
    """As with real chats, a few cost many times the usual."""
    return [(random.lognormvariate(0, 1) * factor, 1) for _ in range(count)]


def flags(random, count, chance):
    return [(random.random() < chance, 1) for _ in range(count)]


def failures(random, count):
    """They come in bursts, so a conversation's calls are not independent."""
    return [(20 * (random.random() < 0.05), 20) for _ in range(count)]


@pytest.mark.parametrize(
    ("draw", "is_share"), [(costs, False), (lambda *given: flags(*given, 0.03), True), (failures, True)]
)
def test_groups_that_are_alike_are_seldom_said_to_differ(draw, is_share):
    random = Random(1)
    signs = [difference(draw(random, 30), draw(random, 270), is_share=is_share).sign for _ in range(TRIALS)]
    assert sum(map(abs, signs)) <= TRIALS * 0.02


def test_a_real_difference_is_found_and_lies_in_the_interval():
    random = Random(2)
    found = [difference(costs(random, 100, 0.4), costs(random, 900)) for _ in range(50)]
    assert all(each.sign == -1 and each.low < -0.6 * 1.649 < each.high for each in found)
    assert difference(flags(random, 100, 0.4), flags(random, 100, 0.05), is_share=True).sign == 1


def test_nothing_is_said_of_a_group_of_fewer_than_30():
    assert difference([(1, 1)] * 29 + [(0, 0)], [(100, 1)] * 1000) is None
    assert difference([(1, 1)] * 30, [(100, 1)] * 30).sign == -1


def test_a_ratio_of_nothing_is_unknown():
    assert (ratio([]), ratio([(0, 0)]), ratio([(1, 1), (1, 3)])) == (None, None, 0.5)
