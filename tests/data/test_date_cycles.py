import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import hornbeam as hb

WHEN = pd.Timestamp("2024-01-01", tz="Europe/Oslo") + pd.to_timedelta(np.arange(1500) * 7, "h")
X = pd.DataFrame({"when": WHEN, "size": np.arange(1500) % 5})
IS_WEEKEND, IS_EVENING, IS_LATER = WHEN.day_of_week >= 5, WHEN.hour >= 18, WHEN[750] <= WHEN


def fitted(weekend, evening, later):
    y = weekend * IS_WEEKEND + evening * IS_EVENING + later * IS_LATER
    return hb.DecisionTreeRegressor().fit(X, y), y


def test_each_part_shows_its_own_effect_alone():
    model, _ = fitted(4, 2, 1)
    days, hours, trend = (
        hb.partial_dependence(model, X, "when", part=part)
        for part in ("weekday", "time of day", "trend")
    )
    assert days.grid[[0, 6]].tolist() == ["Monday", "Sunday"]
    np.testing.assert_allclose(days.average - days.average[0], [0, 0, 0, 0, 0, 4, 4], atol=0.01)
    np.testing.assert_allclose(
        hours.average - hours.average[0], 2 * (np.arange(24) >= 18), atol=0.01
    )
    is_later = trend.grid >= WHEN[750].to_datetime64()
    np.testing.assert_allclose(trend.average - trend.average[0], is_later, atol=0.01)


@pytest.mark.parametrize(
    ("effects", "part"), [((4, 2, 1), "weekday"), ((1, 4, 2), "time of day"), ((1, 1, 4), "trend")]
)
def test_a_figure_follows_the_part_that_gains_most(effects, part):
    ax = hb.plot.partial_dependence(fitted(*effects)[0], X, "when")
    assert f"when: {part}" in ax.get_xlabel() + ax.get_ylabel()
    plt.close(ax.figure)


def test_the_report_does_not_pass_weekends_off_as_seasons():
    model, y = fitted(4, 0, 0)
    html = hb.report(model, X, y).html
    assert "As the weekday of “when” changes" in html
    assert "highest for “Saturday”" in html


@pytest.mark.parametrize(
    ("column", "part", "message"), [("size", "weekday", "no calendar"), ("when", "year", "one of")]
)
def test_a_part_that_the_column_lacks_is_refused(column, part, message):
    with pytest.raises(ValueError, match=message):
        hb.partial_dependence(fitted(1, 1, 1)[0], X, column, part=part)
