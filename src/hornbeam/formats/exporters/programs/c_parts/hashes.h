/* CatBoost knows a category by CityHash64 1.0.2, a hash by Geoff Pike and Jyrki Alakuijala. */
#define PRIME_0 UINT64_C(0xc3a5c85c97cb3127)
#define PRIME_1 UINT64_C(0xb492b66fbe98f273)
#define PRIME_2 UINT64_C(0x9ae16a3b2f90404f)
#define PRIME_3 UINT64_C(0xc949d7c7509e6557)

static inline uint64_t little_endian(const unsigned char *bytes, int count) {
    uint64_t value = 0;
    while (count--) value = value << 8 | bytes[count];
    return value;
}

static inline uint64_t word_at(const unsigned char *bytes) { return little_endian(bytes, 8); }

static inline uint64_t rotated(uint64_t value, size_t bits) {
    return value >> bits | value << (64 - bits);
}

static inline uint64_t mixed(uint64_t value) { return value ^ value >> 47; }

static inline uint64_t hash_pair(uint64_t first, uint64_t second) {
    const uint64_t factor = UINT64_C(0x9ddfea08eb382d69);
    return mixed((second ^ mixed((first ^ second) * factor)) * factor) * factor;
}

static inline void hash_half(const unsigned char *middle, uint64_t start, uint64_t last,
                             uint64_t *two) {
    const uint64_t partial = start + word_at(middle), sum = partial + word_at(middle + 8);
    two[0] = sum + last;
    two[1] =
        rotated(start + last, 52) + rotated(sum, 31) + rotated(start, 37) + rotated(partial, 7);
}

static inline void hash_block(const unsigned char *block, uint64_t first, uint64_t second,
                              uint64_t *two) {
    const uint64_t start = first + word_at(block), last = word_at(block + 24);
    const uint64_t sum = start + word_at(block + 8) + word_at(block + 16);
    two[0] = sum + last;
    two[1] = rotated(second + start + last, 21) + rotated(sum, 44) + start;
}

static inline uint64_t hash_long(const unsigned char *text, size_t length) {
    const unsigned char *end = text + length;
    uint64_t y = word_at(end - 16) ^ PRIME_1, v[2], w[2];
    hash_block(end - 64, length, y, v);
    hash_block(end - 32, length * PRIME_1, PRIME_0, w);
    uint64_t z = (word_at(end - 56) ^ PRIME_0) + mixed(v[1]) * PRIME_1;
    uint64_t x = rotated(z + word_at(text), 39) * PRIME_1;
    for (y = rotated(y, 33) * PRIME_1; end - text > 64; text += 64) {
        const uint64_t next = rotated(x + y + v[0] + word_at(text + 16), 37) * PRIME_1 ^ w[1];
        y = rotated(y + v[1] + word_at(text + 48), 42) * PRIME_1 ^ v[0];
        x = rotated(z ^ w[0], 33);
        z = next;
        hash_block(text, v[1] * PRIME_1, z + w[0], v);
        hash_block(text + 32, x + w[1], y, w);
    }
    return hash_pair(hash_pair(v[0], w[0]) + mixed(y) * PRIME_1 + z, hash_pair(v[1], w[1]) + x);
}

static inline uint64_t city_hash(const unsigned char *text, size_t length) {
    const unsigned char *end = text + length;
    if (length > 64) return hash_long(text, length);
    if (length > 32) {
        uint64_t v[2], w[2];
        hash_half(text + 8, word_at(text) + (length + word_at(end - 16)) * PRIME_0,
                  word_at(text + 24), v);
        hash_half(end - 24, word_at(text + 16) + word_at(end - 32), word_at(end - 8), w);
        return mixed(mixed((v[0] + w[1]) * PRIME_2 + (w[0] + v[1]) * PRIME_0) * PRIME_0 + v[1]) *
               PRIME_2;
    }
    if (length > 16) {
        const uint64_t a = word_at(text) * PRIME_1, b = word_at(text + 8),
                       c = word_at(end - 8) * PRIME_2;
        return hash_pair(rotated(a - b, 43) + rotated(c, 30) + word_at(end - 16) * PRIME_0,
                         a + rotated(b ^ PRIME_3, 20) - c + length);
    }
    if (length > 8)
        return hash_pair(word_at(text), rotated(word_at(end - 8) + length, length)) ^
               word_at(end - 8);
    if (length >= 4)
        return hash_pair(length + (little_endian(text, 4) << 3), little_endian(end - 4, 4));
    if (length == 0) return PRIME_2;
    const uint64_t first = text[0] + 256u * text[length / 2], second = length + 4u * end[-1];
    return mixed(first * PRIME_2 ^ second * PRIME_3) * PRIME_2;
}

/* The low 32 bits, as a signed number. In replacements, each text is followed by its stand-in. */
static inline int64_t read_hash(struct row *row, int input, const char *const *replacements,
                                int count) {
    const char *text = text_of(row, input) ? text_of(row, input) : "";
    for (int at = 0; at < count; at += 2)
        if (!strcmp(text, replacements[at])) text = replacements[at + 1];
    const uint64_t hash = city_hash((const unsigned char *)text, strlen(text));
    return (int64_t)((hash + 0x80000000u) & 0xFFFFFFFFu) - INT64_C(0x80000000);
}
