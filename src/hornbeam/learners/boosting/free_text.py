"""Decide which of a boosting job's columns are free text, and prepare their scores."""

from __future__ import annotations

import numpy as np

from hornbeam.core.dataset import Bins
from hornbeam.core.threads import MAX_THREADS, thread_count
from hornbeam.data.signal import Signal
from hornbeam.data.text.scores import FEWEST_TEXTS, TextScores, TextSource, find_text_columns
from hornbeam.learners.boosting.data import BoostingData
from hornbeam.learners.boosting.job import BoostingJob


def text_scores(
    job: BoostingJob, data: BoostingData, bins: Bins, signal: Signal
) -> TextScores | None:
    config, counts, features = job.config, data.schema.category_counts, bins.features
    columns = [at for at in config.columns.free_text or () if counts[at] >= 0]
    # A text that occurs once may be no category, and then counts as a missing value.
    is_candidate = (counts >= FEWEST_TEXTS) | ((counts >= 0) & (features["has_missing"] != 0))
    is_candidate[[*config.columns.categorical, *data.schema.ordered_columns]] = False
    if not (columns or (config.finds_text and is_candidate.any())):
        return None
    source = TextSource(
        table=job.training.table,
        schema=data.schema,
        features=data.features,
        usable=np.flatnonzero(features["commonest_fraction"] < 1),
        rows=data.relations.rows,
        distinct=data.distinct,
        signal=signal,
        blocks_of=lambda rows, count: data.relations.only(rows).blocks(count, config.seed),
        n_threads=thread_count(config.n_jobs, MAX_THREADS),
        seconds=job.time_budget,
    )
    columns = columns or find_text_columns(source, np.flatnonzero(is_candidate).tolist())
    return TextScores(source, columns, config.columns.interactions is None) if columns else None
