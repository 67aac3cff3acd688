static inline double quotient(double top, double bottom) {
    return bottom == 0 ? NAN : top / bottom;
}

static inline double if_missing(double value, double instead) {
    return isnan(value) ? instead : value;
}

static inline double lesser(double first, double second) { return first < second ? first : second; }

static inline double greater(double first, double second) {
    return first > second ? first : second;
}

static inline double key_to_float(int64_t key) { return key == MISSING ? NAN : (double)key; }

static inline int64_t floor_to_integer(double value) {
    return (int64_t)floor(lesser(greater(if_missing(value, 0), -0x1p62), 0x1p62));
}

static inline int64_t as_signed(uint64_t bits) {
    return bits <= INT64_MAX ? (int64_t)bits : -(int64_t)~bits - 1;
}

static inline int64_t add_wrapped(int64_t total, double value, int64_t factor) {
    return as_signed((uint64_t)total + (uint64_t)(int64_t)value * (uint64_t)factor);
}

/* These count how many of the ascending numbers are less than the value, without a branch on it. */
static inline int64_t floats_below(const double *numbers, int64_t count, double value) {
    int64_t found = 0;
    for (int64_t size = count; size > 1; size -= size >> 1)
        found += -(int64_t)(numbers[found + (size >> 1)] < value) & size >> 1;
    return found + (count > 0 && numbers[found] < value);
}

static inline int64_t keys_below(const int64_t *keys, int64_t count, int64_t key) {
    int64_t found = 0;
    for (int64_t size = count; size > 1; size -= size >> 1)
        found += -(int64_t)(keys[found + (size >> 1)] < key) & size >> 1;
    return found + (count > 0 && keys[found] < key);
}

/* The key's place, or the count if it is not listed. */
static inline int64_t find_key(const int64_t *keys, int64_t count, int64_t key) {
    int64_t found = keys_below(keys, count, key);
    return found < count && keys[found] == key ? found : count;
}
