/* Moves past one character of UTF-8, and returns it. Returns -1 for a byte that starts none. */
static inline int32_t next_character(const unsigned char **text) {
    int32_t character = *(*text)++;
    if (character < 0x80) return character;
    if (character < 0xC2 || character > 0xF4) return -1;
    int n_more = 1 + (character >= 0xE0) + (character >= 0xF0);
    for (character &= 0x3F >> n_more; n_more > 0; n_more--, ++*text) {
        if ((**text & 0xC0) != 0x80) return -1;
        character = character << 6 | (**text & 0x3F);
    }
    return character;
}
