"""From the log of recalls to the figures and the sentence of `jitmem bank effect`."""

import pytest

from jitmem.analysis.effect.describing import as_text, conclusion, warnings
from jitmem.analysis.effect.measuring import Cost, measure
from jitmem.memory.storage.recall_log import LoggedRecall

pytestmark = pytest.mark.filterwarnings("error")

GIVEN = LoggedRecall("id", "default", 0, 0.5, False, "ok", 2, 1, 900, 100, 0.002, 80, 5, True, None, 4)
HELD = LoggedRecall("id", "default", 0, 0.5, True, "held_out", 0, 0, 0, 0, 0, 0, 5, True, None, 6)
OUTCOMES = {"+": True, "-": False, "?": None}


def recalls(with_memory, held_out, times=1, **fields):
    """Each character is a recall's outcome. The arms take turns, as evenly as their sizes allow."""
    placed = [
        (index / len(outcomes), recall._replace(success=OUTCOMES[outcome], **fields))
        for recall, outcomes in ((GIVEN, with_memory), (HELD, held_out))
        for index, outcome in enumerate(outcomes)
    ]
    return [recall for _, recall in sorted(placed, key=lambda pair: pair[0])] * times


def test_the_estimate_is_the_difference_of_the_arms_that_are_shown():
    effect = measure(recalls("+++-", "+-+-", 200))
    assert (effect.with_memory.success.mean, effect.held_out.success.mean) == (0.75, 0.5)
    assert effect.success.estimate == 0.25
    assert effect.success.interval == pytest.approx((0.17, 0.33), abs=0.01)
    assert effect.success.whatever_is_missing == effect.success.interval


@pytest.mark.parametrize(
    ("with_memory", "held_out", "times", "finding", "sentence"),
    [
        ("+++-", "+-+-", 200, "helps", "Memory raised success by 1"),
        ("+-+-", "+++-", 200, "hurts", "Memory lowered success by 1"),
        ("+++-", "+-+-", 5, "not_shown", "No effect on success is shown so far"),
        ("+-+-", "+-+-", 200, "not_shown", "No effect on success is shown so far"),
        ("+", "-", 1, "not_shown", "anything from -100.0 to +100.0 points"),
        ("+++-??", "+-+-??", 200, "helps_among_known", "the missing outcomes could overturn that"),
        ("+-+-??", "+++-??", 200, "hurts_among_known", "Among recalls with an outcome, memory lowered"),
        ("++??", "+-+-", 200, "not_shown", "with outcomes missing unevenly"),
        ("+++++?", "+-----", 200, "helps", "points, whatever the missing outcomes were"),
        ("+++-", "????", 200, "not_shown", "with outcomes missing unevenly"),
        ("??", "??", 200, "not_shown", "each arm needs outcomes"),
        ("++", "", 1, "not_shown", "no recall has been held out yet"),
        ("", "++", 1, "not_shown", "every recall was held out"),
    ],
)
def test_the_conclusion_claims_only_what_an_interval_shows(with_memory, held_out, times, finding, sentence):
    effect = measure(recalls(with_memory, held_out, times))
    assert effect.success.finding == finding
    assert sentence in as_text(effect).splitlines()[-1]


def test_hiding_the_failures_of_one_arm_gives_a_warning_and_no_difference():
    effect = measure(recalls("+?+?", "+-+-", 200))
    assert effect.success.estimate is None
    assert effect.success.interval is None
    assert effect.success.whatever_is_missing == pytest.approx((-0.08, 0.56), abs=0.015)
    assert "400 (50.0%) with memory, and 0 held out" in warnings(effect)[0]


def test_outcomes_that_are_missing_evenly_give_no_warning():
    assert warnings(measure(recalls("+-?", "+-?", 200))) == []


def test_a_share_that_changed_while_success_rose_makes_no_effect_out_of_none():
    early = recalls("+----", "+----", 200)
    late = recalls("++++-" * 9, "++++-", 40, holdout=0.1)
    effect = measure(early + late)
    assert effect.success.estimate == pytest.approx(0)  # The plain difference is 29 points.
    assert effect.success.finding == "not_shown"
    assert "holdout from 0.1 to 0.5" in as_text(effect)


def test_a_period_with_everything_held_out_is_not_compared():
    trial = recalls("+++-", "+-+-", 50)
    effect = measure(trial + recalls("", "-", 500, holdout=1))
    assert effect.success.estimate == 0.25
    assert effect.success.interval == pytest.approx(measure(trial).success.interval)


def test_empty_recalls_and_outages_stay_in_their_arm():
    others = [GIVEN._replace(status=status, success=False) for status in ("empty", "empty", "outage", None)]
    arm = measure([GIVEN, HELD, *others]).with_memory
    assert (arm.recalls, arm.empty, arm.outages, arm.unfinished) == (5, 2, 1, 1)
    assert arm.success.mean == 0.2


def test_a_cost_leaves_out_what_is_unknown_and_says_so():
    outage = GIVEN._replace(status="outage", dollars=None)
    unfinished = GIVEN._replace(status=None, dollars=0)
    effect = measure([GIVEN, outage, unfinished, HELD])
    assert effect.with_memory.cost["dollars"] == Cost(0.002, 1)
    assert "0.00200 (1 unknown)" in as_text(effect)


def test_a_curator_with_no_price_is_not_free_because_an_empty_recall_was():
    effect = measure([GIVEN._replace(dollars=None), GIVEN._replace(status="empty", dollars=0), HELD])
    assert effect.with_memory.cost["dollars"].mean is None
    assert effect.held_out.cost["dollars"].mean == 0


def test_scores_get_their_own_difference_and_leave_the_conclusion_to_success():
    effect = measure(
        [GIVEN._replace(success=False, score=0.7), HELD._replace(success=False, score=0.4)] * 200
    )
    assert effect.score.estimate == pytest.approx(0.3)
    assert effect.score.finding == "helps"
    assert conclusion(effect).startswith("No effect on success")


def test_scores_that_only_repeat_success_are_left_out():
    assert measure([GIVEN._replace(score=1), HELD._replace(success=False, score=0), GIVEN]).score is None
