from monitor.common.units import END_OF_TIME
from monitor.model.incidents.grouping import group
from monitor.model.incidents.spells import Spell


def spell(alert, column, since, start, end=END_OF_TIME, critical=False):
    return Spell(0, alert, column, critical, "", since, start, 0, end)


def grouped(*spells):
    """Times are hours."""
    found = [[each.column for each in own] for own in group(spells, 0, 12, 48).values()]
    assert found == [[each.column for each in own] for own in group(spells[::-1], 0, 12, 48).values()]
    return found


def test_a_seasonal_warning_swallows_no_break():
    assert grouped(
        spell("input_drift", "temp", 0, 50),
        spell("input_drift", "amount", 500, 501, 520, critical=True),
        spell("prediction_drift", "score", 500, 503, 530),
        spell("input_drift", "humidity", 400, 510),
        spell("input_drift", "age", 900, 901, 910, critical=True),
    ) == [["temp", "humidity"], ["amount", "score"], ["age"]]


def test_late_labels_join_the_break_that_they_are_about():
    first = spell("input_drift", "amount", 0, 1, 20, critical=True)
    assert grouped(first, spell("performance", "loss", 14, 40, critical=True)) == [["amount", "loss"]]
    assert grouped(first, spell("performance", "loss", 30, 40, critical=True)) == [["amount"], ["loss"]]
    assert grouped(first, spell("prediction_drift", "score", 0, 40)) == [["amount"], ["score"]]


def test_a_second_break_is_its_own_incident_while_the_first_still_alerts():
    assert grouped(
        spell("input_drift", "amount", 0, 1, critical=True),
        spell("input_drift", "tax", 2, 5, critical=True),
        spell("input_drift", "age", 48, 49, critical=True),
        spell("reference", "reference", 3, 3, critical=True),
    ) == [["amount", "tax"], ["reference"], ["age"]]
