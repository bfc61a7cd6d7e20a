// Lists the cells of a detector's outputs that can hold an object, one work-item a cell. An entry is the cell's
// number among all pictures' cells, and then the values of each block that it lies in.

// cell_gather.cpp mirrors this. `start` and `picture_step` count floats of the arena.
typedef struct {
  int is_score, first_cell, cells, anchors, values, cell_step, anchor_step, value_step;
  long start, picture_step;
} Block;

#define EACH_VALUE(scores_only, act)                                                                           \
  for (int index = 0; index < block_count; ++index) {                                                          \
    const Block block = blocks[index];                                                                         \
    const int own = cell - block.first_cell;                                                                   \
    if (own < 0 || own >= block.cells || (scores_only && !block.is_score)) continue;                           \
    global const float* const first = arena + block.start + picture * block.picture_step + own * block.cell_step; \
    for (int anchor = 0; anchor < block.anchors; ++anchor) {                                                   \
      for (int item = 0; item < block.values; ++item) {                                                        \
        const float value = first[anchor * block.anchor_step + item * block.value_step];                       \
        act                                                                                                    \
      }                                                                                                        \
    }                                                                                                          \
  }

// `list` holds the count of entries, each picture's least score, and from `head` on the entries.
kernel void run(global const float* restrict arena, global const Block* restrict blocks, int block_count, int cells,
                int head, int entry_size, global uint* restrict list) {
  const int cell = get_global_id(0);
  const int picture = get_global_id(1);
  if (cell >= cells) return;
  const float least = as_float(list[1 + picture]);
  bool passes = cell == cells - 1;
  EACH_VALUE(true, passes |= value >= least || !isfinite(value);)
  if (!passes) return;
  global uint* entry = list + head + (size_t)atomic_inc(list) * entry_size;
  *entry++ = picture * cells + cell;
  EACH_VALUE(false, *entry++ = as_uint(value);)
}
