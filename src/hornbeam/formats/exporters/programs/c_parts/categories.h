struct categories {
    int32_t count;
    const char *const *spellings; /* In the order of strcmp. */
    const int32_t *positions;     /* For each spelling, its category. */
    const int32_t *usual;         /* For each category, its spelling in training. */
};

static inline int is_plain_space(int32_t character) {
    return character == 0xA0 || character == 0x2009 || character == 0x202F;
}

static inline int is_space(int32_t character) {
    return (character >= 9 && character <= 13) || (character >= 0x1C && character <= 0x20) ||
           (character >= 0x2000 && character <= 0x200A) || is_plain_space(character) ||
           character == 0x85 || character == 0x1680 || character == 0x2028 || character == 0x2029 ||
           character == 0x205F || character == 0x3000;
}

/* As strcmp, for text that ends at stop, and whose unusual spaces count as plain ones. */
static inline int compare_tidy(const unsigned char *text, const unsigned char *stop,
                               const unsigned char *other) {
    while (text < stop) {
        const unsigned char *next = text;
        const int is_changed = *text >= 0xC2 && is_plain_space(next_character(&next));
        const int difference = (is_changed ? ' ' : *text) - *other++;
        if (difference) return difference;
        text = is_changed ? next : text + 1;
    }
    return -*other;
}

/* Without a stop, the text must match exactly. */
static inline int32_t find_spelling(const struct categories *known, const unsigned char *text,
                                    const unsigned char *stop) {
    for (int32_t low = 0, high = known->count; low < high;) {
        const int32_t middle = low + (high - low) / 2;
        const char *other = known->spellings[middle];
        const int order = stop ? compare_tidy(text, stop, (const unsigned char *)other)
                               : strcmp((const char *)text, other);
        if (!order) return known->positions[middle];
        if (order < 0) high = middle;
        else low = middle + 1;
    }
    return -1;
}

enum { LONGEST_DECIMAL = 40 };

/* As a spreadsheet may leave it: 007 and 7.0 are 7, and TRUE is true. Returns 0 for other text. */
static inline int write_canonical(const unsigned char *text, size_t length, char *result) {
    char given[LONGEST_DECIMAL + 1];
    for (size_t at = 0; at < length; at++)
        given[at] = (char)(text[at] >= 'A' && text[at] <= 'Z' ? text[at] + 'a' - 'A' : text[at]);
    given[length] = 0;
    strcpy(result, given);
    if (!strcmp(given, "true") || !strcmp(given, "false")) return 1;
    const size_t n_signs = given[0] == '-', n_whole = strspn(given + n_signs, "0123456789");
    char *point = given + n_signs + n_whole, *stop = given + length, *first = given + n_signs;
    if (!n_whole) return 0;
    if (*point) {
        if ((*point != '.' && *point != ',') || point[1 + strspn(point + 1, "0123456789")])
            return 0;
        for (*point = '.'; stop[-1] == '0';) stop--;
        *(stop == point + 1 ? point : stop) = 0;
    }
    while (*first == '0' && first + 1 < point) first++;
    strcpy(result + n_signs, first);
    return 1;
}

/* The category's position, though padding or a spreadsheet has changed its text; or -1. */
static inline int64_t read_position(struct row *row, int input, const struct categories *known) {
    const unsigned char *text = (const unsigned char *)text_of(row, input);
    if (!text) return -1;
    int32_t found = find_spelling(known, text, NULL);
    if (found >= 0) return found;
    const unsigned char *first = text, *stop = NULL;
    while (*text) {
        if (!is_space(next_character(&text))) stop = text;
        else if (!stop) first = text;
    }
    if (!stop) stop = first;
    char canonical[LONGEST_DECIMAL + 1];
    found = find_spelling(known, first, stop);
    if (found < 0 && stop - first <= LONGEST_DECIMAL &&
        write_canonical(first, (size_t)(stop - first), canonical))
        found = find_spelling(known, (const unsigned char *)canonical, NULL);
    return found;
}
