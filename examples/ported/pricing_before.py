"""Price motor policies with CatBoost. `pricing_after.py` is the same job with Hornbeam."""

import numpy as np
from catboost import CatBoostRegressor, Pool
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split
from tables import BANDS, policies

rows = policies()
rows["vehicle"] = rows.vehicle.map(BANDS.index)  # A constraint needs a number.
known, test = train_test_split(rows, test_size=0.4, random_state=0)
train, valid = train_test_split(known, test_size=0.2, random_state=0)
factors = ["driver_age", "bonus_malus", "vehicle", "district"]
usual_rate = train.claims.sum() / train.years.sum()


def of_claims(part):
    baseline = np.log(part.years * usual_rate).to_numpy()
    return Pool(part[factors], part.claims, cat_features=["district"], baseline=baseline)


def of_costs(part):
    part = part[part.claims > 0]
    thousands = part.cost / part.claims / 1000
    return Pool(part[factors], thousands, cat_features=["district"], weight=part.claims)


common = {"depth": 4, "early_stopping_rounds": 30, "verbose": 0, "allow_writing_files": False}
frequency = CatBoostRegressor(
    loss_function="Poisson",
    learning_rate=0.1,
    monotone_constraints={"bonus_malus": 1, "vehicle": 1},
    **common,
).fit(of_claims(train), eval_set=of_claims(valid))
severity = CatBoostRegressor(loss_function="Tweedie:variance_power=1.99", **common)
severity.fit(of_costs(train), eval_set=of_costs(valid))

expected = frequency.predict(test[factors]) * test.years * usual_rate
premium = expected * severity.predict(test[factors]) * 1000
deviance, balance = mean_poisson_deviance(test.claims, expected), premium.sum() / test.cost.sum()
print(f"Deviance {deviance:.4f}; premiums are {balance:.0%} of costs")

for rank, band in enumerate(BANDS):
    yearly = frequency.predict(test[factors].assign(vehicle=rank)).mean() * usual_rate
    print(f"{band}: {yearly:.3f} claims a year")
frequency.save_model("frequency.cbm")
