"""Tables whose names are hard to lay out."""
# ruff: noqa: RUF001

import numpy as np
import pandas as pd

_UNITS = "Curricular units {} sem ({})"
_RENEWAL = "Customer {} the annual contract and did not renew"
# For each kind: four columns of numbers and one of text, its four values, and three classes.
NAMES = {
    "long": (
        [
            _UNITS.format("1st", "approved"),
            _UNITS.format("2nd", "approved"),
            _UNITS.format("2nd", "without evaluations"),
            "total_amount_of_the_last_twelve_invoices_in_$_after_$_discounts",
            "Which of the following best describes your current employment status?",
        ],
        [f"Employed for wages, {kind}, by a private company" for kind in ("full", "part")]
        + ["W" * 40, "Retired"],
        [_RENEWAL.format(verb) for verb in ("cancelled", "downgraded", "paused")],
    ),
    "japanese": (
        [
            "過去十二か月間の平均購入金額",
            "過去十二か月間の最大購入金額（税込み・送料を除く）",
            "カスタマーサポートセンターへのお問い合わせ回数",
            "👩‍👩‍👧 가족 구성원의 수 🇯🇵 Tiếng Việt e\u0301 จำนวนสมาชิกในครัวเรือน",
            "お住まいの都道府県および市区町村の区分",
        ],
        [
            f"東京都特別区および政令指定都市の{part}"
            for part in ("中心部", "郊外", "沿岸部", "山間部")
        ],
        [f"契約を{verb}して翌年度に更新しなかった顧客" for verb in ("解約", "縮小", "休止")],
    ),
    "right to left": (
        [
            "متوسط الدخل الشهري للأسرة (2023)",
            "גיל הלקוח",
            "عدد المشتريات خلال الأشهر الاثني عشر الماضية بعد الخصم",
            "סכום בש”ח 2",
            "المدينة",
        ],
        ["القاهرة", "תל אביב-יפו", "منطقة 5", "Oslo אוסלו"],
        ["ألغى الاشتراك", "חידש את המנוי ל-12 חודשים", "لم يقرر بعد"],
    ),
    "endless": (
        [f"{'Much the same ' * 12}{at} {'and so on ' * 12}" for at in "ABC"]
        + ["名" * 150, "m" * 300],
        [f"{'x' * 90}{at}{'x' * 90}" for at in range(4)],
        [f"{'顧客' * 30}{at}{'更新' * 30}" for at in "甲乙丙"],
    ),
}


def table(kind, n_classes=3, n_rows=600):
    """With `n_classes=0` the target is a number."""
    columns, categories, classes = NAMES[kind]
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(n_rows, 4)), rng.integers(0, 4, n_rows)
    X = pd.DataFrame(numbers * [1, 1e5, 1e-5, 10], columns=columns[:4])
    X[columns[4]] = np.array(categories)[codes]
    noise = rng.normal(size=n_rows) * (0.2 + 2.5 * (codes == 0))
    score = numbers @ [1, 0.8, 0.6, 0.4] + codes + noise
    if not n_classes:
        return X, 1e5 * score
    edges = np.quantile(score, np.arange(1, n_classes) / n_classes)
    return X, np.array(classes)[np.digitize(score, edges)]
