/* The lowest leaf value that has half of the weight at or below it. The values ascend. */
static inline double median_of_trees(const struct trees *trees, const uint64_t *operands,
                                     const double *weights, uint64_t *leaves) {
    uint64_t low = 0, high = 0;
    double total = 0;
    for (int first = 0; first < trees->n_trees; first += LANES)
        find_leaves(trees, operands, first, leaves + first);
    for (int tree = 0; tree < trees->n_trees; tree++) {
        leaves[tree] = field_of(trees, leaves[tree]);
        high = leaves[tree] > high ? leaves[tree] : high;
        total += weights[tree];
    }
    while (low < high) {
        const uint64_t middle = (low + high) / 2;
        double below = 0;
        for (int tree = 0; tree < trees->n_trees; tree++)
            below += leaves[tree] <= middle ? weights[tree] : 0;
        if (below < total / 2) low = middle + 1;
        else high = middle;
    }
    return trees->values[low];
}
