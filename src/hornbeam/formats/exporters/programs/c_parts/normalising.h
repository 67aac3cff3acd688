/* Free text is read in Unicode's form NFKC, with its case folded. */
#define COUNT_OF(array) ((int64_t)(sizeof(array) / sizeof *(array)))
enum { LONGEST_RUN = 256 }; /* Of accents on one letter. */

struct normal_text {
    int32_t characters[MAX_CHARACTERS], run[LONGEST_RUN];
    int length, run_length;
};

static inline int class_of_mark(int32_t character) {
    if (character < 0x300) return 0;
    const int64_t found = find_key(mark_keys, COUNT_OF(mark_keys), character);
    return found < COUNT_OF(mark_keys) ? mark_classes[found] : 0;
}

/* The one character that stands for both, or 0. */
static inline int32_t composed(int32_t first, int32_t second) {
    if (second < 0x300) return 0;
    if (first >= 0x1100 && first <= 0x1112 && second >= 0x1161 && second <= 0x1175) /* Hangul. */
        return 0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28;
    if (first >= 0xAC00 && first <= 0xD7A3 && (first - 0xAC00) % 28 == 0)
        return second >= 0x11A8 && second <= 0x11C2 ? first + second - 0x11A7 : 0;
    const int64_t found = find_key(pair_keys, COUNT_OF(pair_keys), (int64_t)first << 21 | second);
    return found < COUNT_OF(pair_keys) ? pair_characters[found] : 0;
}

/* Joins each accent to the run's letter, unless one of the same class stands between them. */
static inline void compose_run(struct normal_text *text) {
    int32_t *run = text->run;
    int n_kept = 1;
    if (text->run_length < 2 || class_of_mark(run[0])) return;
    for (int at = 1; at < text->run_length; at++) {
        const int is_reached =
            n_kept == 1 || class_of_mark(run[n_kept - 1]) < class_of_mark(run[at]);
        const int32_t both = is_reached ? composed(run[0], run[at]) : 0;
        if (both) run[0] = both;
        else run[n_kept++] = run[at];
    }
    text->run_length = n_kept;
}

static inline void append(struct normal_text *text, int32_t character) {
    if (text->length < MAX_CHARACTERS) text->characters[text->length++] = character;
}

static inline void end_run(struct normal_text *text) {
    for (int at = 0; at < text->run_length; at++) {
        const int32_t character = text->run[at];
        const int64_t count = COUNT_OF(folded_keys);
        const int64_t found = character < 0x80 ? count : find_key(folded_keys, count, character);
        if (found == count)
            append(text, character >= 'A' && character <= 'Z' ? character + 'a' - 'A' : character);
        else
            for (int part = folded_starts[found]; part < folded_starts[found + 1]; part++)
                append(text, folded_characters[part]);
    }
    text->run_length = 0;
}

/* Takes a character that does not split further. Accents are kept in the order of their classes. */
static inline void add_to_run(struct normal_text *text, int32_t character) {
    const int mark_class = class_of_mark(character);
    if (!mark_class || text->run_length == LONGEST_RUN) {
        compose_run(text);
        const int32_t both = text->run_length == 1 ? composed(text->run[0], character) : 0;
        if (both) {
            text->run[0] = both;
            return;
        }
        end_run(text);
    }
    int at = text->run_length++;
    for (; at > 0 && class_of_mark(text->run[at - 1]) > mark_class; at--)
        text->run[at] = text->run[at - 1];
    text->run[at] = character;
}

/* Returns 0 if the text is not UTF-8. */
static inline int normalise(const unsigned char *given, struct normal_text *text) {
    const int64_t count = COUNT_OF(split_keys);
    text->length = text->run_length = 0;
    for (int n_read = 0; *given && n_read < MAX_CHARACTERS; n_read++) {
        const int32_t character = next_character(&given);
        const int64_t found = character < 0x80 ? count : find_key(split_keys, count, character);
        if (character < 0) return 0;
        if (found == count) add_to_run(text, character);
        else
            for (int part = split_starts[found]; part < split_starts[found + 1]; part++)
                add_to_run(text, split_characters[part]);
    }
    compose_run(text);
    end_run(text);
    return 1;
}
