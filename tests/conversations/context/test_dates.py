from datetime import date

import pytest

from conversations.context.dates import dated

DAY = date(2026, 11, 3)


@pytest.mark.parametrize(
    "said",
    [
        "Come tomorrow",
        "Next Tues at 5",
        "End of the month",
        "In 3 Tagen",
        "En dos días",
        "Αύριο",
        "내일",
    ],
)
def test_words_that_count_from_today_get_their_day_once(said):
    assert dated(dated(said, DAY), DAY) == f"{said} (said on 2026-11-03)"


@pytest.mark.parametrize("said", ["Every Monday", "Guten Morgen", "Friday, March 5", "This monitor"])
def test_other_words_get_none(said):
    assert dated(said, DAY) == said
