// Convolution and matrix product as one tiled product: result[row][column] is the sum over k of
// A[row][k] * B[column][k]. A convolution's rows are its output pixels, and its A is never built: k runs over
// the window's taps and, within each, the channels. With A_PIXEL, A is the result of a depthwise convolution, which
// is never stored either: it is computed where it would be fetched.
//
// A work-group makes TILE_ROWS x TILE_COLUMNS results. Each step brings CHUNKS pieces of 16 bytes of every row
// of both operands into one of STAGES buffers in local memory. A work-item holds ROWS x QUADS runs of four
// columns; SLICES of them share each run, take turns along k, and add up at the end.
//
// This is what the two kernels, gemm.cl and wgmma.cl, have in common.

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

// Does `act` if the work-item's run (i, j) of four columns lies in the result.
#define AT_RUN(i, j, act)                                                                \
  {                                                                                      \
    const int row = tile_row + own_row + (i) * ROW_STEP;                                 \
    const int column = tile_column + own_column + (j) * COLUMN_STEP;                     \
    if (WITHIN(row, ALL_ROWS, TILE_ROWS) && WITHIN(column, ALL_COLUMNS, TILE_COLUMNS)) { \
      const int channel = batch * ALL_COLUMNS + column;                                  \
      const int lanes = ALL_COLUMNS - column;                                            \
      act                                                                                \
    }                                                                                    \
  }
#define FINISH(i, j, sum)    \
  {                          \
    float4 v = sum;          \
    AT_RUN(i, j, EPILOGUE)   \
  }

#define TILES_ACROSS ((uint)divide_up(ALL_COLUMNS, TILE_COLUMNS))
#define TILES_DOWN ((uint)divide_up(ALL_ROWS, TILE_ROWS))

#define DECLARE_FETCHING \
  const uint thread = get_local_id(0); \
  const uint load_row = thread / CHUNKS; \
  const uint load_piece = thread % CHUNKS; \
  int4 a_origins[A_LOADS]; \
  int4 b_origins[B_LOADS];

#define FIND_TILE(number) \
  const int tile_column = (number) % TILES_ACROSS * TILE_COLUMNS; \
  const int tile_row = (number) / TILES_ACROSS % TILES_DOWN * TILE_ROWS; \
  const int batch = BATCHES == 1 ? 0 : (number) / TILES_ACROSS / TILES_DOWN;

// The rows of A and B that this work-item fetches for that tile.
#define FIND_ORIGINS \
  _Pragma("unroll") \
  for (int i = 0; i < A_LOADS; ++i) { \
    const int wanted = tile_row + load_row + i * LOAD_ROWS; \
    const bool exists = WITHIN(wanted, ALL_ROWS, TILE_ROWS); \
    const int row = exists ? wanted : 0; \
    a_origins[i] = (int4)(A_ORIGIN, exists ? 1 : 0); \
  } \
  _Pragma("unroll") \
  for (int i = 0; i < B_LOADS; ++i) { \
    const int wanted = tile_column + column_in_row(load_row + i * LOAD_ROWS); \
    const bool exists = WITHIN(wanted, ALL_COLUMNS, TILE_COLUMNS); \
    const int column = exists ? wanted : 0; \
    b_origins[i] = (int4)(B_ORIGIN, 0, 0, exists ? 1 : 0); \
  }
