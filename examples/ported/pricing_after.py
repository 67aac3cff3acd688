"""Price motor policies with Hornbeam. `pricing_before.py` is the same job with CatBoost."""

import numpy as np
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import train_test_split
from tables import BANDS, policies

import hornbeam as hb

rows = policies()
rows["log_years"] = np.log(rows.years)
known, test = train_test_split(rows, test_size=0.4, random_state=0)
factors = ["driver_age", "bonus_malus", "vehicle", "district"]

frequency = hb.AutoRegressor(loss="poisson", monotonic_cst={"bonus_malus": 1, "vehicle": BANDS})
frequency.fit(known[[*factors, "log_years"]], known.claims, offset="log_years")
claimed = known[known.claims > 0]
severity = hb.AutoRegressor(loss="gamma")
severity.fit(claimed[factors], claimed.cost / claimed.claims, claimed.claims)

expected = frequency.predict(test)  # It reads the offset from the column that it had in fit.
premium = expected * severity.predict(test)
deviance, balance = mean_poisson_deviance(test.claims, expected), premium.sum() / test.cost.sum()
print(f"Deviance {deviance:.4f}; premiums are {balance:.0%} of costs")

by_band = hb.partial_dependence(frequency, test.assign(log_years=0.0), "vehicle")
print(by_band.to_frame())
frequency.save("frequency.hb")
frequency.export("frequency.sql", dialect="duckdb", table="policies")
