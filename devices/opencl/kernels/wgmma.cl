// The product of product.cl on Hopper, whose tensor cores read both operands from local memory while the
// work-items fetch the next ones. Each four warps make 64 rows. With eight chunks a row, `slot` gives the layout
// that PTX's manual calls the 128-byte swizzle.
//
// WGMMA(a, b) is generated, since it names every sum. HOPPER marks a line of PTX: see program_cache.cpp.

#define ROW_STEP 8
#define COLUMN_STEP 16
// Of the four columns of a run, two are at this place among the sums, and two are four further on.
#define FIRST_SUM(item) ((item) % QUADS * 8 + (item) / QUADS * 2)
// Whether one step's products may still run when the next begins. They then hold a stage.
#define LAG (STAGES > 3)
#define AHEAD (STAGES - 1 - LAG)

// Tells where a tile starts, that groups of eight rows are 1024 bytes apart, and the swizzle.
static inline ulong descriptor(local const chunk* tile) {
  return ((uint)(size_t)tile & 0x3FFFF) >> 4 | 1UL << 16 | 64UL << 32 | 1UL << 62;
}

#define FETCH_STEP(step)                                                                                      \
  if ((step) < steps) {                                                                                       \
    local chunk* const a_tile = tiles + (uint)(step) % STAGES * STAGE_CHUNKS;                                 \
    const int k = ((step) * CHUNKS + load_piece) * CHUNK_DEPTH;                                               \
    int at;                                                                                                   \
    _Pragma("unroll") for (int i = 0; i < A_LOADS; ++i) {                                                     \
      const bool present = find_a(THE_NUMBERS, a_origins[i], k, &at);                                         \
      if (HAS_A(i)) COPY_LATER("cg", a_tile + slot(load_row + i * LOAD_ROWS, load_piece), in0 + at, present); \
    }                                                                                                         \
    _Pragma("unroll") for (int i = 0; i < B_LOADS; ++i) {                                                     \
      const bool present = find_b(THE_NUMBERS, b_origins[i], k, &at);                                         \
      if (HAS_B(i))                                                                                           \
        COPY_LATER("cg", a_tile + slot(TILE_ROWS + load_row + i * LOAD_ROWS, load_piece), in1 + at, present); \
    }                                                                                                         \
  }                                                                                                           \
  __asm__ volatile("cp.async.commit_group;" ::: "memory");

// Keeps the compiler from moving the sums past a point where the tensor cores take or give them.
#define PIN_SUMS \
  _Pragma("unroll") for (int i = 0; i < 8 * QUADS; ++i) __asm__ volatile("" : "+f"(sums[i])::"memory");

#define BEGIN_TILE(number)                                     \
  {                                                            \
    FIND_TILE(number)                                          \
    FIND_ORIGINS                                               \
    _Pragma("unroll") for (int step = 0; step < AHEAD; ++step) { FETCH_STEP(step) } \
  }

KERNEL {
  local chunk tiles[LOCAL_CHUNKS] __attribute__((aligned(1024)));
  DECLARE_FETCHING
  const uint own_row = thread / 32 * 16 + thread % 32 / 4;
  const uint own_column = thread % 4 * 4;
  const int steps = divide_up(DEPTH, STEP_DEPTH);
  const uint all_tiles = BATCHES * TILES_DOWN * TILES_ACROSS;
  BEGIN_TILE((uint)get_group_id(0))

  // With fewer GROUPS than tiles, each fetches the start of its next tile while it stores the last.
#pragma unroll 1
  for (uint number = get_group_id(0);; number += GROUPS) {
    FIND_TILE(number)
    float sums[8 * QUADS];
#pragma unroll
    for (int item = 0; item < 2 * QUADS; ++item) {
      float4 start = 0.0f;
      AT_RUN(item / QUADS, item % QUADS, start = START;)
      const int first = FIRST_SUM(item);
      sums[first] = start.x, sums[first + 1] = start.y, sums[first + 4] = start.z, sums[first + 5] = start.w;
    }
    PIN_SUMS
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      __asm__ volatile("cp.async.wait_group %0;" ::"n"(AHEAD - 1) : "memory");
      __asm__ volatile(HOPPER "fence.proxy.async.shared::cta;" ::: "memory");
      barrier(CLK_LOCAL_MEM_FENCE);
      local const chunk* const stage = tiles + (uint)step % STAGES * STAGE_CHUNKS;
      const ulong a = descriptor(stage + thread / 128 * 64 * CHUNKS);
      const ulong b = descriptor(stage + TILE_ROWS * CHUNKS);
      __asm__ volatile(HOPPER "wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
      for (int piece = 0; piece < CHUNKS; piece += 2) WGMMA(a + piece, b + piece);
      __asm__ volatile(HOPPER "wgmma.commit_group.sync.aligned;" ::: "memory");
      FETCH_STEP(step + AHEAD)
      __asm__ volatile(HOPPER "wgmma.wait_group.sync.aligned %0;" ::"n"(LAG) : "memory");
    }
    __asm__ volatile(HOPPER "wgmma.wait_group.sync.aligned 0;" ::: "memory");
    PIN_SUMS

    const bool goes_on = GROUPS < all_tiles && number + GROUPS < all_tiles;
    if (goes_on) {
      barrier(CLK_LOCAL_MEM_FENCE);
      BEGIN_TILE(number + GROUPS)
    }
#pragma unroll
    for (int item = 0; item < 2 * QUADS; ++item) {
      const int first = FIRST_SUM(item);
      FINISH(item / QUADS, item % QUADS, (float4)(sums[first], sums[first + 1], sums[first + 4], sums[first + 5]))
    }
    if (!goes_on) break;
  }
}
