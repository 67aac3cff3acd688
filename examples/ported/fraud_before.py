"""Find card fraud with LightGBM. `fraud_after.py` is the same job with Hornbeam."""

import json
from pathlib import Path

import lightgbm as lgb
import numpy as np
from sklearn.metrics import average_precision_score
from tables import payments

rows = payments()
rows["hour"], rows["weekday"] = rows.paid_at.dt.hour, rows.paid_at.dt.day_of_week
rows = rows.astype({"merchant": "category", "channel": "category"})
month, y = rows.pop("paid_at").dt.month, rows.pop("fraud")
train, valid, test = month <= 4, month == 5, month == 6

model = lgb.LGBMClassifier(
    n_estimators=2000,
    learning_rate=0.03,
    num_leaves=15,
    min_child_samples=50,
    colsample_bytree=0.8,
    reg_lambda=5,
    metric=["auc", "average_precision"],
    early_stopping_round=50,
    first_metric_only=True,
    verbose=-1,
)
model.fit(rows[train], y[train], eval_X=rows[valid], eval_y=y[valid])
print("Rounds:", model.best_iteration_, "AUC:", model.best_score_["valid_0"]["auc"])


def cost_of(flagged, truth):
    """A needless review costs 5, and a missed fraud 100."""
    return 5 * np.sum(flagged & (truth == 0)) + 100 * np.sum(~flagged & (truth == 1))


scores = model.predict_proba(rows[valid])[:, 1]
threshold = min(np.linspace(0, 1, 501), key=lambda tried: cost_of(scores >= tried, y[valid]))

model.booster_.save_model("fraud.txt")
Path("threshold.json").write_text(json.dumps(threshold))

scores = lgb.Booster(model_file="fraud.txt").predict(rows[test])
flagged = scores >= json.loads(Path("threshold.json").read_text())
precision, cost = average_precision_score(y[test], scores), cost_of(flagged, y[test])
print(f"In June: average precision {precision:.3f}, cost {cost:,}")

reasons = model.predict(rows[test][flagged], pred_contrib=True)[:, :-1]
print("Commonest reason:", rows.columns[np.bincount(reasons.argmax(axis=1)).argmax()])
