// The product of product.cl, by plain arithmetic or, with MMA, by each warp's tensor cores.

KERNEL {
  local chunk tiles[LOCAL_CHUNKS];
  DECLARE_FETCHING
  FIND_TILE((uint)get_group_id(0))
  FIND_ORIGINS

  const uint slice = SLICES == 1 ? 0 : thread / SLICE_THREADS;
  const uint member = thread % SLICE_THREADS;
#if MMA
#define ROW_STEP 8
#define COLUMN_STEP 16
  const uint lane = thread % 32;
  const uint warp_row = member / 32 / ACROSS * (8 * ROWS);
  const uint warp_column = member / 32 % ACROSS * (16 * QUADS);
  const uint own_row = warp_row + lane / 4;
  const uint own_column = warp_column + lane % 4 * 4;
#else
#define ROW_STEP (TILE_ROWS / ROWS)
#define COLUMN_STEP (4 * ACROSS)
  const uint own_row = member / ACROSS;
  const uint own_column = member % ACROSS * 4;
#endif
  float4 sums[ROWS][QUADS];
#pragma unroll
  for (int i = 0; i < ROWS * QUADS; ++i) sums[i / QUADS][i % QUADS] = 0.0f;

  // Each turn fetches for a later one while it multiplies; the first turns only fetch.
  const int steps = divide_up(DEPTH, STEP_DEPTH);
  uint filling = 0;
  for (int ahead = 0; ahead < steps + STAGES - 1; ++ahead) {
#if A_COPIED || B_COPIED
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
    local chunk* const next_a = tiles + filling * STAGE_CHUNKS;
    local chunk* const next_b = next_a + TILE_ROWS * CHUNKS;
    filling = filling == STAGES - 1 ? 0 : filling + 1;
    chunk a_fetched[A_LOADS];
    chunk b_fetched[B_LOADS];
    if (ahead < steps) {
      const int k = (ahead * CHUNKS + load_piece) * CHUNK_DEPTH;
      int at;
      float4 four;
#pragma unroll
      for (int i = 0; i < A_LOADS; ++i) {
        if (!HAS_A(i)) continue;
#if A_COPIED
        const bool present = find_a(THE_NUMBERS, a_origins[i], k, &at);
        COPY_LATER(A_CACHE, next_a + slot(load_row + i * LOAD_ROWS, load_piece), in0 + at, present);
#elif defined(A_PIXEL)
        float4 quads[CHUNK_DEPTH / 4];
#pragma unroll
        for (int part = 0; part < CHUNK_DEPTH / 4; ++part) {
          const int channel = k + 4 * part;
          const int lanes = CHANNELS - channel;
          const int4 origin = a_origins[i];
          float4 v = 0.0f;
          if (origin.w & WITHIN(channel, DEPTH, STEP_DEPTH)) {
            v = A_BIAS;
            UNROLL
            for (int tap = 0; tap < WINDOW_HEIGHT * WINDOW_WIDTH; ++tap) {
              const int down = tap / WINDOW_WIDTH * DILATION_Y;
              const int right = tap % WINDOW_WIDTH * DILATION_X;
              const bool inside = ((uint)(origin.y + down) < HEIGHT) & ((uint)(origin.z + right) < WIDTH);
              v += (inside ? A_PIXEL(origin.x + down * Y_STEP + right * X_STEP) : (float4)(0.0f)) * A_WEIGHT(tap);
            }
            A_ACTIVATION
          }
          quads[part] = v;
        }
#if MMA
        a_fetched[i] = (uint4)(packed(quads[0]), packed(quads[1]));
#else
        a_fetched[i] = quads[0];
#endif
#else
        FETCH(a_fetched[i], a, A, a_origins[i], k);
#endif
      }
#pragma unroll
      for (int i = 0; i < B_LOADS; ++i) {
        if (!HAS_B(i)) continue;
#if B_COPIED
        const bool present = find_b(THE_NUMBERS, b_origins[i], k, &at);
        COPY_LATER(B_CACHE, next_b + slot(load_row + i * LOAD_ROWS, load_piece), in1 + at, present);
#else
        FETCH(b_fetched[i], b, B, b_origins[i], k);
#endif
      }
    }
#if A_COPIED || B_COPIED
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
#endif

    if (ahead >= STAGES - 1) {
      local const chunk* const a_tile = tiles + filling * STAGE_CHUNKS;
      local const chunk* const b_tile = a_tile + TILE_ROWS * CHUNKS;
#if MMA
#pragma unroll
      for (int turn = 0; turn < CHUNKS / 2 / SLICES; ++turn) {
        const uint piece = 2 * (turn * SLICES + slice);
        uint4 a[ROWS / 2];
        uint4 b[QUADS];
#pragma unroll
        for (int i = 0; i < ROWS / 2; ++i)
          a[i] = load_matrices(a_tile + slot(warp_row + lane % 16, piece + lane / 16) + 16 * i * CHUNKS);
#pragma unroll
        for (int j = 0; j < QUADS; ++j) {
          b[j] = load_matrices(b_tile + slot(warp_column + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2) +
                               16 * j * CHUNKS);
        }
#pragma unroll
        for (int item = 0; item < ROWS / 2 * QUADS; ++item) {
          const int i = item / QUADS, j = item % QUADS;
          const float4 upper = sums[2 * i][j], lower = sums[2 * i + 1][j];
          const float4 left = multiply_add(a[i], b[j].lo, (float4)(upper.lo, lower.lo));
          const float4 right = multiply_add(a[i], b[j].hi, (float4)(upper.hi, lower.hi));
          sums[2 * i][j] = (float4)(left.lo, right.lo);
          sums[2 * i + 1][j] = (float4)(left.hi, right.hi);
        }
      }
#else
      // Always unrolled: PoCL 5.0 miscompiles this as a loop.
#pragma unroll
      for (int turn = 0; turn < CHUNKS / SLICES; ++turn) {
        const uint piece = turn * SLICES + slice;
        float4 a[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) a[i] = a_tile[slot(own_row + i * ROW_STEP, piece)];
#pragma unroll
        for (int j = 0; j < QUADS; ++j) {
          float4 b[4];
#pragma unroll
          for (int e = 0; e < 4; ++e) b[e] = b_tile[slot((4 * j + e) * ACROSS + member % ACROSS, piece)];
#pragma unroll
          for (int i = 0; i < ROWS; ++i) {
            sums[i][j] += a[i].x * (float4)(b[0].x, b[1].x, b[2].x, b[3].x);
            sums[i][j] += a[i].y * (float4)(b[0].y, b[1].y, b[2].y, b[3].y);
            sums[i][j] += a[i].z * (float4)(b[0].z, b[1].z, b[2].z, b[3].z);
            sums[i][j] += a[i].w * (float4)(b[0].w, b[1].w, b[2].w, b[3].w);
          }
        }
      }
#endif
    }

    if (ahead < steps) {
#pragma unroll
      for (int i = 0; i < A_LOADS; ++i) {
        if (!A_COPIED && HAS_A(i)) next_a[slot(load_row + i * LOAD_ROWS, load_piece)] = a_fetched[i];
      }
#pragma unroll
      for (int i = 0; i < B_LOADS; ++i) {
        if (!B_COPIED && HAS_B(i)) next_b[slot(load_row + i * LOAD_ROWS, load_piece)] = b_fetched[i];
      }
    }
  }

#if SLICES == 1
  UNROLL
  for (int item = 0; item < ROWS * QUADS; ++item) FINISH(item / QUADS, item % QUADS, sums[item / QUADS][item % QUADS])
#else
  local float4* const partial = (local float4*)tiles;
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
  for (int item = 0; item < ROWS * QUADS; ++item) partial[item * THREADS + thread] = sums[item / QUADS][item % QUADS];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint item = slice; item < ROWS * QUADS; item += SLICES) {
    float4 total = 0.0f;
#pragma unroll
    for (int other = 0; other < SLICES; ++other) total += partial[item * THREADS + other * SLICE_THREADS + member];
    FINISH(item / QUADS, item % QUADS, total)
  }
#endif
}
