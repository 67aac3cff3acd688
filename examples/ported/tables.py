"""Synthetic tables for the ported scripts, so that they run without a download."""

import numpy as np
import pandas as pd


def payments(n_rows=40_000):
    """Card payments over six months, of which about 2% are fraud."""
    rng = np.random.default_rng(0)
    merchants, risk = rng.zipf(1.4, n_rows) % 800, rng.normal(0, 0.7, 800)
    seconds = np.sort(rng.integers(0, 182 * 86_400, n_rows))
    rows = pd.DataFrame(
        {
            "paid_at": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"),
            "merchant": [f"M{number:04}" for number in merchants],
            "channel": rng.choice(["shop", "web", "phone"], n_rows, p=[0.6, 0.35, 0.05]),
            "usual_amount": rng.lognormal(3.5, 0.8, n_rows).round(2),
            "account_days": rng.exponential(700, n_rows).round(),
        }
    )
    rows["amount"] = (rows.usual_amount * rng.lognormal(0, 0.7, n_rows)).round(2)
    log_odds = -6.2 + risk[merchants] + 1.6 * np.log(rows.amount / rows.usual_amount)
    log_odds += 1.3 * (rows.channel != "shop") + 1.5 * (rows.account_days < 60)
    log_odds += 1.2 * (rows.paid_at.dt.hour < 5)
    rows["fraud"] = (rng.logistic(size=n_rows) < log_odds).astype(int)
    rows.loc[rng.random(n_rows) < 0.1, "account_days"] = np.nan
    return rows


def sales(n_stores=12, n_days=900):
    """Units sold each day in each store, with a weekly and a yearly cycle and promotions."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2022-01-01", periods=n_days)
    stores = [f"store {number}" for number in range(n_stores)]
    rows = pd.MultiIndex.from_product([days, stores], names=["day", "store"]).to_frame(index=False)
    rows["promotion"] = rng.random(len(rows)) < 0.15
    rows["price"] = (rng.uniform(4, 6, len(rows)) - rows.promotion).round(2)
    mean = np.tile(rng.uniform(20, 80, n_stores), n_days) * (5 / rows.price) ** 1.2
    mean *= 1 + 0.3 * (rows.day.dt.day_of_week >= 5) + 0.2 * np.sin(rows.day.dt.day_of_year / 58.1)
    rows["units"] = rng.poisson(mean * rng.gamma(40, 1 / 40, len(rows)))
    return rows


BANDS = ["town car", "family", "executive", "sports"]


def policies(n_rows=20_000):
    """Motor policies, each with its years on cover, its number of claims and their total cost."""
    rng = np.random.default_rng(0)
    districts, bands = rng.integers(0, 150, n_rows), rng.integers(0, 4, n_rows)
    rows = pd.DataFrame(
        {
            "driver_age": rng.integers(18, 85, n_rows),
            "bonus_malus": rng.integers(50, 150, n_rows),
            "vehicle": np.array(BANDS)[bands],
            "district": [f"D{number:03}" for number in districts],
            "years": rng.uniform(0.1, 1, n_rows).round(2),
        }
    )
    rate = 0.12 * (rows.bonus_malus / 80) * (1 + 1.5 * np.exp((18 - rows.driver_age) / 6))
    rate *= 1.15**bands * rng.lognormal(0, 0.25, 150)[districts]
    rows["claims"] = rng.poisson(rate * rows.years)
    rows["cost"] = rng.gamma(2 * rows.claims, 600 * 1.25**bands).round(2)
    return rows
