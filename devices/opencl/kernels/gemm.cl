// Convolution and matrix product as one tiled product: result[row][column] is the sum over k of
// A[row][k] * B[column][k]. A convolution's rows are its output pixels, and its A is never built: k runs over
// the window's taps and, within each, the channels. With A_PIXEL, A is the result of a depthwise convolution, which
// is never stored either: it is computed where it would be fetched.
//
// A work-group makes TILE_ROWS x TILE_COLUMNS results. Each step brings CHUNKS pieces of 16 bytes of every row
// of both operands into one of STAGES buffers in local memory. A work-item holds ROWS x QUADS runs of four
// columns; SLICES of them share each run, take turns along k, and add up at the end.

#if MMA
typedef uint4 chunk;
#define CHUNK_DEPTH 8
#define ACROSS (TILE_COLUMNS / (16 * QUADS))
#else
typedef float4 chunk;
#define CHUNK_DEPTH 4
#define ACROSS (TILE_COLUMNS / (4 * QUADS))
#endif
#define STEP_DEPTH (CHUNKS * CHUNK_DEPTH)
#define STAGE_CHUNKS ((TILE_ROWS + TILE_COLUMNS) * CHUNKS)
#define SLICE_THREADS (THREADS / SLICES)
#define LOAD_ROWS (THREADS / CHUNKS)
#define A_LOADS ((TILE_ROWS + LOAD_ROWS - 1) / LOAD_ROWS)
#define B_LOADS ((TILE_COLUMNS + LOAD_ROWS - 1) / LOAD_ROWS)
#define HAS_A(i) (TILE_ROWS % LOAD_ROWS == 0 || load_row + (i) * LOAD_ROWS < TILE_ROWS)
#define HAS_B(i) (TILE_COLUMNS % LOAD_ROWS == 0 || load_row + (i) * LOAD_ROWS < TILE_COLUMNS)

#if SPECIALISED
#define WITHIN(index, size, tile) ((size) % (tile) == 0 || (index) < (size))
#else
#define WITHIN(index, size, tile) ((index) < (size))
#endif

// Shuffles each row's chunks so that one chunk of eight neighbouring rows covers all the banks.
static inline uint slot(uint row, uint piece) {
  return row * CHUNKS + (piece ^ (CHUNKS >= 8 ? row % 8 : row * CHUNKS / 8 % CHUNKS));
}

// The rows of B lie in local memory in the order that leaves each work-item four neighbouring columns.
static inline uint column_in_row(uint row) {
#if MMA
  return row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2;
#else
  return row / (4 * ACROSS) * (4 * ACROSS) + row % ACROSS * 4 + row / ACROSS % 4;
#endif
}

// Where element k of a row lies, and whether it is there at all. `origin` is the row's offset, for a window its
// top and left, and last whether the row exists.
static inline bool find_a(NUMBERS, int4 origin, int k, int* at) {
#if WINDOWED
  const uint tap = (uint)k / CHANNELS;
  const int down = tap / WINDOW_WIDTH * DILATION_Y;
  const int right = tap % WINDOW_WIDTH * DILATION_X;
  *at = origin.x + down * Y_STEP + right * X_STEP + A_ALONG(k - (int)tap * CHANNELS);
  return origin.w & WITHIN(k, DEPTH, STEP_DEPTH) & ((uint)(origin.y + down) < HEIGHT) &
         ((uint)(origin.z + right) < WIDTH);
#else
  *at = origin.x + A_ALONG(k);
  return origin.w & WITHIN(k, DEPTH, STEP_DEPTH);
#endif
}

static inline bool find_b(NUMBERS, int4 origin, int k, int* at) {
  *at = origin.x + k * B_STEP;
  return origin.w & WITHIN(k, DEPTH, STEP_DEPTH);
}

#define ELEMENT(side, name, origin, k) (find_##side(THE_NUMBERS, origin, k, &at) ? name##_ONE(at) : 0.0f)
#define QUAD(side, name, origin, k)                                                           \
  (name##_ALIGNED ? (find_##side(THE_NUMBERS, origin, k, &at) ? name##_FOUR(at) : (float4)(0.0f)) \
                  : (four.x = ELEMENT(side, name, origin, k), four.y = ELEMENT(side, name, origin, k + 1), \
                     four.z = ELEMENT(side, name, origin, k + 2), four.w = ELEMENT(side, name, origin, k + 3), four))

#if MMA
static inline uint2 packed(float4 v) { return (uint2)(to_halves(v.lo), to_halves(v.hi)); }
#define FETCH(to, side, name, origin, k)        \
  to.lo = packed(QUAD(side, name, origin, k)); \
  to.hi = packed(QUAD(side, name, origin, k + 4))
#else
#define FETCH(to, side, name, origin, k) to = QUAD(side, name, origin, k)
#endif

// What is read again soon stays in the first-level cache: B by the next work-group, and a window's A by the next tap.
#define B_CACHE "ca"
#if WINDOWED
#define A_CACHE "ca"
#else
#define A_CACHE "cg"
#endif

// Copies a chunk, or zeros, without passing through registers.
#define COPY_LATER(cache, to, from, present)                                                     \
  __asm__ volatile("cp.async." cache ".shared.global [%0], [%1], 16, %2;" ::"r"((uint)(size_t)(to)), \
                   "l"((ulong)(from)), "r"(present ? 16 : 0)                                     \
                   : "memory")

#if MMA
static inline uint4 load_matrices(local const chunk* row) {
  uint x, y, z, w;
  __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "r"((uint)(size_t)row)
               : "memory");
  return (uint4)(x, y, z, w);
}

static inline float4 multiply_add(uint4 a, uint2 b, float4 sums) {
  float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
  __asm__("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (float4)(x, y, z, w);
}
#endif

#define FINISH(i, j, sum)                                                                 \
  {                                                                                       \
    const int row = tile_row + own_row + (i) * ROW_STEP;                                  \
    const int column = tile_column + own_column + (j) * COLUMN_STEP;                      \
    if (WITHIN(row, ALL_ROWS, TILE_ROWS) && WITHIN(column, ALL_COLUMNS, TILE_COLUMNS)) { \
      const int channel = batch * ALL_COLUMNS + column;                                   \
      const int lanes = ALL_COLUMNS - column;                                             \
      float4 v = sum;                                                                     \
      EPILOGUE                                                                            \
    }                                                                                     \
  }

KERNEL {
  local chunk tiles[LOCAL_CHUNKS];
  const uint thread = get_local_id(0);
  const uint tiles_across = divide_up(ALL_COLUMNS, TILE_COLUMNS);
  const uint tiles_down = divide_up(ALL_ROWS, TILE_ROWS);
  const uint group = get_group_id(0);
  const int tile_column = group % tiles_across * TILE_COLUMNS;
  const int tile_row = group / tiles_across % tiles_down * TILE_ROWS;
  const int batch = BATCHES == 1 ? 0 : group / tiles_across / tiles_down;

  const uint load_row = thread / CHUNKS;
  const uint load_piece = thread % CHUNKS;
  int4 a_origins[A_LOADS];
  int4 b_origins[B_LOADS];
#pragma unroll
  for (int i = 0; i < A_LOADS; ++i) {
    const int wanted = tile_row + load_row + i * LOAD_ROWS;
    const bool exists = WITHIN(wanted, ALL_ROWS, TILE_ROWS);
    const int row = exists ? wanted : 0;
    a_origins[i] = (int4)(A_ORIGIN, exists ? 1 : 0);
  }
#pragma unroll
  for (int i = 0; i < B_LOADS; ++i) {
    const int wanted = tile_column + column_in_row(load_row + i * LOAD_ROWS);
    const bool exists = WITHIN(wanted, ALL_COLUMNS, TILE_COLUMNS);
    const int column = exists ? wanted : 0;
    b_origins[i] = (int4)(B_ORIGIN, 0, 0, exists ? 1 : 0);
  }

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
