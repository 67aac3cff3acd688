"""The histogram grower on an NVIDIA GPU. It compiles the CPU's rules, and has the CPU's ties.

Terms, beside those of `trees.histogram`:

- The *host* is the CPU and the *device* the GPU. A *block* is a CUDA thread block. Every kernel
  works on a grid of any size.
- A *word* is 32 bits of a row's codes. A *group* is the words whose buckets fit in shared memory.
- A *segment* is a node's part of the list of rows. A *chunk* is as much of it as one block takes.

Read `grower` first, which implements `trees.grower.Grower`. `rows` and `workspace` hold its device
memory and launch its kernels. Those are, in order of use, in `encoding`, `gradients`, `histograms`,
`search` and `partition`, with their types in `arrays`.
"""
