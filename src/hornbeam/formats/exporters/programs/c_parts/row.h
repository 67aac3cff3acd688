/* The inputs of one call. */
struct row {
    const double *numbers;
    const char *const *texts;
    double centres[2]; /* The predictions, which the model of an interval's width also reads. */
    int status;        /* 1 more than the first input that could not be read, or 0. */
};

#define MISSING INT64_MIN

static inline const char *text_of(const struct row *row, int input) {
    return row->texts ? row->texts[input] : NULL;
}

static inline int64_t refuse(struct row *row, int input) {
    if (!row->status) row->status = input + 1;
    return MISSING;
}

static inline double read_duration(const struct row *row, int input) { return row->numbers[input]; }

static inline double read_number(const struct row *row, int input) {
    return input < N_INPUTS ? row->numbers[input] : row->centres[input - N_INPUTS];
}
