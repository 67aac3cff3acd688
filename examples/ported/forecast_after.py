"""Forecast four weeks of sales with Hornbeam. `forecast_before.py` is the same job with XGBoost.

This port keeps the old settings, which `from_params` converts.
"""

import numpy as np
from tables import sales

import hornbeam as hb

rows = sales()  # The date brings its weekday and its day of the year.
rows["four_weeks_ago"] = rows.groupby("store").units.shift(28)
days_left = (rows.day.max() - rows.day).dt.days
train, valid = rows[days_left >= 112], rows[days_left.between(28, 111)]
known, test = rows[days_left >= 28], rows[days_left < 28]

settings = {
    "objective": "count:poisson",
    "eta": 0.1,
    "max_depth": 5,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "lambda": 2,
    "eval_metric": "mae",
}
first = hb.from_params(settings | {"num_boost_round": 1000, "early_stopping_rounds": 30})
first.fit(train, "units", X_val=valid, y_val="units")
print("Rounds:", first.n_estimators_, "validation MAE:", first.evals_result_["mae"][-1])

model = hb.GradientBoostingRegressor(**first.best_params_).fit(known, "units")
error = np.abs(model.predict(test) - test.units).mean()
quick = np.abs(model.predict(test, n_rounds=50) - test.units).mean()
print(f"MAE {error:.2f}, or {quick:.2f} with 50 rounds")

of_range = hb.GradientBoostingRegressor(loss="quantile", alpha=[0.1, 0.9])
low, high = of_range.fit(known, "units", time="day").predict(test).T
coverage = test.units.between(low, high).mean()
print(f"The 80% range holds {coverage:.0%} of days")
