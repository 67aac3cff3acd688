enum { OFFSET_OPTIONAL, OFFSET_REQUIRED, OFFSET_ZERO };
enum { MONTH, DAY_OF_MONTH, DAY_OF_YEAR, WEEKDAY, TIME_OF_DAY };

static inline int is_digit(char character) { return character >= '0' && character <= '9'; }

/* Moves past so many digits. Returns -1 if there are fewer, or if they are above the highest. */
static inline int take_digits(const char **text, int count, int highest) {
    int value = 0;
    for (; count > 0; count--, ++*text) {
        if (!is_digit(**text)) return -1;
        value = value * 10 + (**text - '0');
    }
    return value <= highest ? value : -1;
}

static inline int take(const char **text, char wanted) {
    const int is_there = **text == wanted;
    *text += is_there;
    return is_there;
}

/* The days from 1970 to the first of a month, for a year from 0 and a month from 1 to 13. */
static inline int64_t days_before(int64_t year, int month) {
    /* Years are counted from March, so that the leap day is last, and from -400. */
    const int64_t years = year + 400 - (month <= 2), months = (month + 9) % 12;
    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 - 865565;
}

/* Reads ISO 8601, such as 2024-06-07, 2024-06-07 14:00 or 2024-06-07T14:00:30.5+02:00. */
static inline int64_t read_instant(struct row *row, int input, int rule, int64_t *nanoseconds) {
    const char *text = text_of(row, input);
    int hour = 0, minute = 0, second = 0, has_offset = 0, offset = 0;
    *nanoseconds = 0;
    if (!text || !*text) return MISSING;
    const int year = take_digits(&text, 4, 9999);
    const int month = take(&text, '-') ? take_digits(&text, 2, 12) : -1;
    const int day = take(&text, '-') ? take_digits(&text, 2, 31) : -1;
    if (take(&text, 'T') || take(&text, ' ')) {
        hour = take_digits(&text, 2, 23);
        minute = take(&text, ':') ? take_digits(&text, 2, 59) : -1;
        if (take(&text, ':')) {
            second = take_digits(&text, 2, 59);
            if (take(&text, '.'))
                for (int64_t unit = 100000000; is_digit(*text); unit /= 10)
                    *nanoseconds += unit * (*text++ - '0');
        }
        const int sign = take(&text, '-') ? -1 : take(&text, '+');
        has_offset = sign || take(&text, 'Z');
        if (sign) {
            const int hours = take_digits(&text, 2, 23);
            const int minutes = take(&text, ':') || *text ? take_digits(&text, 2, 59) : 0;
            if (hours < 0 || minutes < 0) return refuse(row, input);
            offset = sign * (hours * 3600 + minutes * 60);
        }
    }
    if (*text || year < 0 || month < 1 || day < 1 || hour < 0 || minute < 0 || second < 0)
        return refuse(row, input);
    const int64_t days = days_before(year, month) + day - 1;
    if (days >= days_before(year, month + 1)) return refuse(row, input);
    if (rule == OFFSET_REQUIRED ? !has_offset : rule == OFFSET_ZERO && offset)
        return refuse(row, input);
    return days * 86400 + hour * 3600 + minute * 60 + second - offset;
}

static inline int64_t read_seconds(struct row *row, int input, int rule) {
    int64_t nanoseconds;
    return read_instant(row, input, rule, &nanoseconds);
}

/* Rounded up, and held to the range of a key. */
static inline int64_t read_ticks(struct row *row, int input, int rule, int64_t per_second) {
    int64_t nanoseconds;
    const int64_t seconds = read_instant(row, input, rule, &nanoseconds);
    const int64_t size = 1000000000 / per_second, most = INT64_MAX / per_second - 1;
    if (seconds == MISSING) return MISSING;
    if (seconds > most || seconds < -most) return seconds > 0 ? INT64_MAX : -INT64_MAX;
    return seconds * per_second + (nanoseconds + size - 1) / size;
}

static inline double calendar_part(int64_t seconds, int64_t offset, int part) {
    if (seconds == MISSING) return NAN;
    const int64_t in_day = ((seconds + offset) % 86400 + 86400) % 86400;
    const int64_t days = (seconds + offset - in_day) / 86400;
    if (part == TIME_OF_DAY) return (double)in_day / 3600;
    if (part == WEEKDAY) return (double)((days % 7 + 10) % 7); /* 1970 began on a Thursday. */
    int64_t year = 1971 + days * 400 / 146097;
    while (days_before(year, 1) > days) year--;
    if (part == DAY_OF_YEAR) return (double)(days - days_before(year, 1) + 1);
    int month = (int)((days - days_before(year, 1)) / 31) + 1;
    month += month < 12 && days_before(year, month + 1) <= days;
    return part == MONTH ? month : (double)(days - days_before(year, month) + 1);
}
