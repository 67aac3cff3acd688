/* From decimal digits. If is_unsigned, the key is the number less 2^63. */
static inline int64_t read_integer(struct row *row, int input, int is_unsigned) {
    const char *text = text_of(row, input);
    if (!text || !*text) return MISSING;
    const int is_negative = *text == '-';
    uint64_t size = 0;
    text += is_negative || *text == '+';
    do {
        if (*text < '0' || *text > '9') return refuse(row, input);
        const unsigned digit = (unsigned)(*text - '0');
        size = size > (UINT64_MAX - digit) / 10 ? UINT64_MAX : size * 10 + digit;
    } while (*++text);
    if (is_unsigned) return is_negative || !size ? -INT64_MAX : as_signed(size ^ (uint64_t)1 << 63);
    const int64_t held = size > INT64_MAX ? INT64_MAX : (int64_t)size;
    return is_negative ? -held : held;
}
