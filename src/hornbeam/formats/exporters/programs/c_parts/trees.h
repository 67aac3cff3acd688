/* From its top bits down, a node holds its left child, a field, and the slot of an operand. Adding
   the operand carries 1 into the child if the row goes right. A leaf is its own child. */
struct trees {
    int n_trees, width, n_ordered, n_categorical, slot_bits, child_shift, has_lists;
    const uint64_t *nodes;
    const int32_t *roots, *outputs, *depths, *threshold_starts, *ordered, *categorical;
    const double *thresholds, *values;
    const uint8_t *sets;
};

enum { LANES = 12, STEPS_BETWEEN_CHECKS = 2 };

/* A number's operand is its rank among the thresholds, and a category's is its code. */
INLINED void write_operands(const struct trees *trees, const double *x, uint64_t *operands) {
    *operands++ = 0;
    for (int at = 0; at < trees->n_ordered; at++) {
        const int32_t first = trees->threshold_starts[at];
        const int32_t count = trees->threshold_starts[at + 1] - first;
        const double value = x[trees->ordered[at]];
        const int64_t rank = floats_below(trees->thresholds + first, count, value);
        *operands++ = (uint64_t)rank << trees->slot_bits;
        *operands++ = (uint64_t)(isnan(value) ? count : rank) << trees->slot_bits;
    }
    for (int at = 0; at < trees->n_categorical; at++)
        operands[at] = operands[at + trees->n_categorical] = (uint64_t)x[trees->categorical[at]];
}

INLINED uint64_t field_of(const struct trees *trees, uint64_t node) {
    return (node & (((uint64_t)1 << trees->child_shift) - 1)) >> trees->slot_bits;
}

/* A list has a count and then ascending codes, each in two bytes. */
static inline int is_listed(const uint8_t *list, uint64_t code) {
    for (int low = 1, high = 1 + list[0] + 256 * list[1]; low < high;) {
        const int middle = (low + high) / 2;
        const uint64_t listed = list[2 * middle] + 256u * list[2 * middle + 1];
        if (listed == code) return 1;
        if (listed < code) low = middle + 1;
        else high = middle;
    }
    return 0;
}

INLINED uint64_t next_node(const struct trees *trees, const uint64_t *operands, uint64_t node) {
    const uint64_t slot = node & (((uint64_t)1 << trees->slot_bits) - 1);
    const uint64_t first_set = 1 + 2 * (uint64_t)trees->n_ordered, field = field_of(trees, node);
    uint64_t operand = operands[slot];
    if (trees->has_lists && slot >= first_set + (uint64_t)trees->n_categorical) {
        const int goes_left = is_listed(trees->sets + field / 2, operand) != (int)(field & 1);
        operand = (uint64_t)!goes_left << trees->child_shift;
    } else if (trees->n_categorical) { /* Masks, since a branch here could not be predicted. */
        const uint64_t is_set = 0 - (uint64_t)(slot >= first_set);
        const uint64_t goes_left = trees->sets[(field + operand / 8) & is_set] >> operand % 8 & 1;
        operand ^= (operand ^ (goes_left ^ 1) << trees->child_shift) & is_set;
    }
    return trees->nodes[(node + operand) >> trees->child_shift];
}

/* Walks down several trees side by side, so that no step waits for the one before it. */
INLINED void find_leaves(const struct trees *trees, const uint64_t *operands, int first,
                         uint64_t *leaves) {
    const uint64_t *nodes = trees->nodes, slot_mask = ((uint64_t)1 << trees->slot_bits) - 1;
    const int32_t *roots = trees->roots + first;
#define EACH_LANE(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11)
#define START(lane) uint64_t node##lane = nodes[roots[lane]];
#define OR_NODE(lane) | node##lane
#define STEP(lane) node##lane = next_node(trees, operands, node##lane);
#define FINISH(lane) leaves[lane] = node##lane;
    EACH_LANE(START) /* Not an array, which a compiler may leave in memory. */
    for (int32_t n_left = trees->depths[first / LANES]; n_left > 0; n_left--) {
        if (n_left % STEPS_BETWEEN_CHECKS == 0 && !((0 EACH_LANE(OR_NODE)) & slot_mask)) break;
        EACH_LANE(STEP)
    }
    EACH_LANE(FINISH)
}

INLINED void add_trees(const struct trees *trees, const uint64_t *operands, int n_outputs,
                       double *raw) {
    double total = raw[0];
    for (int first = 0; first < trees->n_trees; first += LANES) {
        uint64_t leaves[LANES];
        find_leaves(trees, operands, first, leaves);
        for (int lane = 0; lane < LANES && first + lane < trees->n_trees; lane++) {
            const double *values =
                trees->values + field_of(trees, leaves[lane]) * (uint64_t)trees->width;
            if (n_outputs == 1) total += values[0];
            else
                for (int at = 0; at < trees->width; at++)
                    raw[trees->outputs[first + lane] + at] += values[at];
        }
    }
    if (n_outputs == 1) raw[0] = total;
}
