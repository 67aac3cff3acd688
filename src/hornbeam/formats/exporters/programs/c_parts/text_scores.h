/* A score is a weighted sum of a text's distinct terms: its words, pairs of words, runs of three
   and four characters, rough length, and the whole of it. A term is known by its hash. */
struct text_scores {
    int ngrams, n_terms, n_scores;
    const int64_t *hashes;
    const float *rarities, *weights; /* The weights are terms x scores. */
};

enum { NO_NGRAMS, LETTER_NGRAMS };
enum { WHOLE = 1, LENGTH, WORD, PAIR, NGRAM };
enum { SEPARATOR, IN_WORD, ALONE };

struct score_sums {
    const struct text_scores *scores;
    double *totals, squares;
    unsigned char is_counted[MAX_TERMS / 8];
};

/* SplitMix64. */
static inline uint64_t derive(uint64_t key, uint64_t counter) {
    uint64_t state = (counter + 1) * UINT64_C(0x9E3779B97F4A7C15) + key;
    state = (state ^ state >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    state = (state ^ state >> 27) * UINT64_C(0x94D049BB133111EB);
    return state ^ state >> 31;
}

static inline void add_term(struct score_sums *sums, uint64_t hash) {
    const struct text_scores *scores = sums->scores;
    const int64_t term = find_key(scores->hashes, scores->n_terms, as_signed(hash));
    if (term == scores->n_terms || sums->is_counted[term / 8] >> term % 8 & 1) return;
    sums->is_counted[term / 8] |= (unsigned char)(1 << term % 8);
    sums->squares += (double)scores->rarities[term] * scores->rarities[term];
    for (int score = 0; score < scores->n_scores; score++)
        sums->totals[score] += scores->weights[term * scores->n_scores + score];
}

static inline int role_of(int32_t character) {
    return roles[keys_below(role_keys, COUNT_OF(role_keys), character)];
}

/* An apostrophe does so if the character after it does. */
static inline int continues_word(const struct normal_text *text, int at) {
    at += at < text->length && text->characters[at] == '\'';
    return at < text->length && role_of(text->characters[at]) == IN_WORD;
}

/* The word has a blank on each side. */
static inline void add_ngrams(struct score_sums *sums, const int32_t *word, int length) {
    for (int first = -1; first < length - 1; first++) {
        uint64_t hash = NGRAM;
        for (int at = first; at < first + 4 && at <= length; at++) {
            const int32_t character = at >= 0 && at < length ? word[at] : ' ';
            if (sums->scores->ngrams == LETTER_NGRAMS && character >= '0' && character <= '9')
                break;
            hash = derive(hash, (uint64_t)character);
            if (at - first >= 2) add_term(sums, hash);
        }
    }
}

static inline void add_terms(struct score_sums *sums, const struct normal_text *text) {
    uint64_t whole = WHOLE, previous = 0, n_words = 0, n_bits = 0;
    for (int stop = 0; stop < text->length;) {
        const int start = stop, role = role_of(text->characters[stop++]);
        if (role == SEPARATOR) continue;
        uint64_t word = derive(WORD, (uint64_t)text->characters[start]);
        while (role == IN_WORD && continues_word(text, stop))
            word = derive(word, (uint64_t)text->characters[stop++]);
        add_term(sums, word);
        if (n_words++) add_term(sums, derive(derive(PAIR, previous), word));
        if (sums->scores->ngrams != NO_NGRAMS && stop - start > 1)
            add_ngrams(sums, text->characters + start, stop - start);
        whole = derive(whole, word);
        previous = word;
    }
    while (n_words >> n_bits) n_bits++;
    if (sums->squares > 0) add_term(sums, derive(LENGTH, n_bits));
    if (n_words) add_term(sums, whole);
}

/* Writes the scores from x[first] on. They are missing if the text has no known term. */
static void score_text(struct row *row, int input, const struct categories *known,
                       const struct text_scores *scores, double *x, int first) {
    struct score_sums sums = {scores, x + first, 0, {0}};
    struct normal_text text;
    const int64_t position = read_position(row, input, known);
    const int32_t usual = position < 0 ? -1 : known->usual[position];
    const char *given = usual < 0 ? text_of(row, input) : known->spellings[usual];
    for (int score = 0; score < scores->n_scores; score++) x[first + score] = 0;
    if (normalise((const unsigned char *)(given ? given : ""), &text)) add_terms(&sums, &text);
    else refuse(row, input);
    const float scale = (float)quotient(1, sqrt(sums.squares));
    for (int score = 0; score < scores->n_scores; score++)
        x[first + score] = (float)(x[first + score] * scale);
}
