static inline double link_identity(double raw) { return raw; }

static inline double link_log(double raw) { return exp(raw); }

static inline double link_logistic(double raw) {
    const double odds = exp(-fabs(raw));
    return (raw < 0 ? odds : 1) / (1 + odds);
}

static inline double link_softplus(double raw) { return greater(raw, 0) + log1p(exp(-fabs(raw))); }

static inline double link_signed_square(double raw) { return raw * fabs(raw); }

static inline double link_step(double raw) { return raw > 0; }

static inline void link_sorted(double *values, int count) {
    for (int next = 1; next < count; next++)
        for (int at = next; at > 0 && values[at - 1] > values[at]; at--) {
            const double lower = values[at];
            values[at] = values[at - 1], values[at - 1] = lower;
        }
}

/* The first of the highest. */
static inline int likeliest(const double *values, int count) {
    int best = 0;
    for (int at = 1; at < count; at++) best = values[at] > values[best] ? at : best;
    return best;
}

static inline void link_softmax(double *values, int count) {
    const double highest = values[likeliest(values, count)];
    double total = 0;
    for (int at = 0; at < count; at++) total += values[at] = exp(values[at] - highest);
    for (int at = 0; at < count; at++) values[at] /= total;
}
