"""Find card fraud with Hornbeam. `fraud_before.py` is the same job with LightGBM."""

import numpy as np
from sklearn.metrics import average_precision_score
from tables import payments

import hornbeam as hb

rows = payments()  # Text and times need no preparation.
month = rows.paid_at.dt.month
train, valid, test = rows[month <= 4], rows[month == 5], rows[month == 6]

model = hb.GradientBoostingClassifier(eval_metric=["auc", "average_precision"])
model.fit(train, "fraud", X_val=valid, y_val="fraud")
print("Chose:", model.best_params_, "AUC:", model.evals_result_["auc"][-1])

# A needless review costs 5, and a missed fraud 100. This uses the validation set.
model.tune_threshold(costs={"false_positive": 5, "false_negative": 100})
model.save("fraud.hb")  # The threshold is in the file.

saved = hb.load("fraud.hb")
scores, flagged = saved.predict_proba(test)[:, 1], saved.predict(test) == 1
precision = average_precision_score(test.fraud, scores)
cost = 5 * np.sum(flagged & (test.fraud == 0)) + 100 * np.sum(~flagged & (test.fraud == 1))
print(f"In June: average precision {precision:.3f}, cost {cost:,}")

reasons = saved.explain(test[flagged]).to_frame()
print("Commonest reason:", reasons[saved.feature_names_in_].idxmax(axis=1).mode()[0])
