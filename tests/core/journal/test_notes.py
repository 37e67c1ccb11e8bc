"""What goes with a user's message: one line before it, and nothing that happened left untold."""

import pytest

from midturn.core.journal import notes
from midturn.core.journal.notes import CUT, ENDED

LOST = notes.job_lost(1, "make")


@pytest.mark.parametrize(
    ("happened", "timing", "lines"),
    [
        ([], "at_rest", []),
        ([], "mid_work", [notes.MID_WORK]),
        ([CUT["steer"]], "mid_work", [notes.MID_REPLY]),
        ([ENDED["stopped"]], "at_rest", [notes.AFTER_STOP]),
        ([CUT["stop"], ENDED["stopped"]], "at_rest", [notes.AFTER_STOP]),
        ([LOST, ENDED["stopped"]], "at_rest", [LOST, notes.AFTER_STOP]),
        ([ENDED["stopped"], notes.GO_ON], "mid_work", [ENDED["stopped"], notes.GO_ON, notes.MID_WORK]),
        ([ENDED["stopped"]], "earlier", [ENDED["stopped"], notes.EARLIER]),
        ([CUT["error"], ENDED["error"]], "at_rest", [CUT["error"], ENDED["error"]]),
    ],
)
def test_the_users_words_come_last_and_unchanged(happened, timing, lines):
    """M4, H3"""
    assert notes.with_message("use [b].txt", happened, timing) == "\n".join([*lines, "use [b].txt"])
