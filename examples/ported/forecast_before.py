"""Forecast four weeks of sales with XGBoost. `forecast_after.py` is the same job with Hornbeam."""

import numpy as np
import xgboost as xgb
from tables import sales

rows = sales().astype({"store": "category"})
rows["four_weeks_ago"] = rows.groupby("store", observed=True).units.shift(28)
rows["weekday"], rows["day_of_year"] = rows.day.dt.day_of_week, rows.day.dt.day_of_year
day, y = rows.pop("day"), rows.pop("units")
days_left = (day.max() - day).dt.days
train, valid, test = days_left >= 112, days_left.between(28, 111), days_left < 28


def matrix(chosen):
    return xgb.DMatrix(rows[chosen], y[chosen], enable_categorical=True)


settings = {
    "objective": "count:poisson",
    "eta": 0.1,
    "max_depth": 5,
    "subsample": 0.8,
    "colsample_bytree": 0.8,
    "lambda": 2,
    "eval_metric": "mae",
}
curves = {}
first = xgb.train(
    settings,
    matrix(train),
    1000,
    evals=[(matrix(valid), "valid")],
    early_stopping_rounds=30,
    evals_result=curves,
    verbose_eval=False,
)
print("Rounds:", first.best_iteration + 1, "validation MAE:", min(curves["valid"]["mae"]))

model = xgb.train(settings, matrix(~test), first.best_iteration + 1)
error = np.abs(model.predict(matrix(test)) - y[test]).mean()
quick = np.abs(model.predict(matrix(test), iteration_range=(0, 50)) - y[test]).mean()
print(f"MAE {error:.2f}, or {quick:.2f} with 50 rounds")

of_range = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9], "max_depth": 4}
low, high = xgb.train(of_range | {"eta": 0.1}, matrix(~test), 200).predict(matrix(test)).T
coverage = y[test].between(low, high).mean()
print(f"The 80% range holds {coverage:.0%} of days")
