// Attention on tensor cores, with no score ever stored. A warp has 16 queries. The work-group goes through the keys
// in blocks of KEYS, and keeps for each query its highest score so far, and its sums relative to that.

#define QUERIES (THREADS / 2)
// In pieces of eight halves, with one to spare so that eight rows cover all the banks.
#define KEY_PITCH (KEY_DEPTH / 8 + 1)
#define VALUE_PITCH (VALUE_DEPTH / 8 + 1)

// One block of keys and values is fetched while the one before is used. The queries pass through the second's place.
#define STAGE (KEYS * (KEY_PITCH + VALUE_PITCH))
#define SECOND_STAGE (STAGE > QUERIES * KEY_PITCH ? STAGE : QUERIES * KEY_PITCH)

// Rows past the end become zeros.
#define FETCH(tile, name, pitch, first, count, all)                                               \
  _Pragma("unroll") for (uint turn = 0; turn < divide_up(count * (pitch - 1), THREADS); ++turn) { \
    const uint item = turn * THREADS + thread;                                                    \
    const bool present = first + item / (pitch - 1) < all;                                        \
    const int row = present ? first + item / (pitch - 1) : 0;                                     \
    const int column = item % (pitch - 1) * 8;                                                    \
    if (count * (pitch - 1) % THREADS == 0 || item < count * (pitch - 1))                         \
      name(tile + item / (pitch - 1) * pitch + item % (pitch - 1));                               \
  }
#define FETCH_BLOCK(stage, first)                           \
  FETCH(stage, PUT_KEYS, KEY_PITCH, first, KEYS, ALL_KEYS) \
  FETCH(stage + KEYS * KEY_PITCH, PUT_VALUES, VALUE_PITCH, first, KEYS, ALL_KEYS)
#define AWAIT_FETCHES                                \
  __asm__ volatile("cp.async.wait_all;" ::: "memory"); \
  barrier(CLK_LOCAL_MEM_FENCE);

static inline float power_of_two(float exponent) {
  float power;
  __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

static inline float2 powers_of_two(float2 pair) { return (float2)(power_of_two(pair.x), power_of_two(pair.y)); }

static inline float2 from_lanes(float2 pair, int distance) {
  return (float2)(from_lane(pair.x, distance), from_lane(pair.y, distance));
}

KERNEL {
  local uint4 tiles[STAGE + SECOND_STAGE];
  const uint thread = get_local_id(0);
  const uint lane = thread % 32;
  const uint blocks = divide_up(ALL_QUERIES, QUERIES);
  const int batch = get_group_id(0) / blocks;
  const int first_query = get_group_id(0) % blocks * QUERIES;
  const bool has_queries = first_query + thread / 32 * 16 < ALL_QUERIES;
  FETCH(tiles + STAGE, PUT_QUERIES, KEY_PITCH, first_query, QUERIES, ALL_QUERIES)
  FETCH_BLOCK(tiles, 0)
  AWAIT_FETCHES
  uint4 queries[KEY_DEPTH / 16];
#pragma unroll
  for (int i = 0; i < KEY_DEPTH / 16; ++i)
    queries[i] = load_matrices(tiles + STAGE + (thread / 32 * 16 + lane % 16) * KEY_PITCH + 2 * i + lane / 16);

  // A work-item has two columns of two rows of each matrix: .lo is of the upper row, and .hi of the lower.
  float4 sums[VALUE_DEPTH / 8];
#pragma unroll
  for (int j = 0; j < VALUE_DEPTH / 8; ++j) sums[j] = 0.0f;
  float2 peak = -INFINITY;
  float2 total = 0.0f;

  uint stage = 0;
#pragma unroll 1
  for (int first_key = 0; first_key < ALL_KEYS; first_key += KEYS) {
    AWAIT_FETCHES
    local const uint4* const keys = tiles + stage;
    local const uint4* const values = keys + KEYS * KEY_PITCH;
    stage = STAGE - stage;
    if (first_key + KEYS < ALL_KEYS) {
      FETCH_BLOCK(tiles + stage, first_key + KEYS)
    }
    if (!has_queries) continue;

    float4 scores[KEYS / 8];
#pragma unroll
    for (int j = 0; j < KEYS / 8; ++j) scores[j] = 0.0f;
#pragma unroll
    for (int piece = 0; piece < KEY_DEPTH / 8; piece += 2) {
      const uint4 a = queries[piece / 2];
#pragma unroll
      for (int j = 0; j < KEYS / 8; j += 2) {
        const uint4 b = load_matrices(keys + (8 * j + lane / 16 * 8 + lane % 8) * KEY_PITCH + piece + lane / 8 % 2);
        scores[j] = multiply_add(a, b.lo, scores[j]);
        scores[j + 1] = multiply_add(a, b.hi, scores[j + 1]);
      }
    }

    float2 highest = peak;
#pragma unroll
    for (int j = 0; j < KEYS / 8; ++j) {
      const int key = first_key + 8 * j + lane % 4 * 2;
      const bool may_be_past = ALL_KEYS % KEYS != 0 && 8 * j + 8 > ALL_KEYS % KEYS;
      scores[j] *= SCALE * M_LOG2E_F;
      if (may_be_past && key >= ALL_KEYS) scores[j].even = -INFINITY;
      if (may_be_past && key + 1 >= ALL_KEYS) scores[j].odd = -INFINITY;
      highest = fmax(highest, fmax(scores[j].even, scores[j].odd));
    }
    highest = fmax(highest, from_lanes(highest, 1));
    highest = fmax(highest, from_lanes(highest, 2));
    const float2 shrink = powers_of_two(peak - highest);
    peak = highest;
    total *= shrink;
#pragma unroll
    for (int j = 0; j < VALUE_DEPTH / 8; ++j) sums[j] *= shrink.xxyy;
#pragma unroll
    for (int j = 0; j < KEYS / 8; ++j) {
      scores[j] = (float4)(powers_of_two(scores[j].lo - peak.x), powers_of_two(scores[j].hi - peak.y));
      total += scores[j].even + scores[j].odd;
    }

#pragma unroll
    for (int i = 0; i < KEYS / 8; i += 2) {
      const uint4 a = (uint4)(packed(scores[i]), packed(scores[i + 1]));
#pragma unroll
      for (int j = 0; j < VALUE_DEPTH / 8; j += 2) {
        const uint4 b = load_transposed(values + (8 * i + lane % 16) * VALUE_PITCH + j + lane / 16);
        sums[j] = multiply_add(a, b.lo, sums[j]);
        sums[j + 1] = multiply_add(a, b.hi, sums[j + 1]);
      }
    }
  }

  total += from_lanes(total, 1);
  total += from_lanes(total, 2);
  const float2 share = 1.0f / total;
  // Neighbours trade halves, so that each has four columns of one row.
  const bool lower = lane % 2 == 1;
  const int row = first_query + thread / 32 * 16 + lane / 4 + (lower ? 8 : 0);
#pragma unroll
  for (int j = 0; j < VALUE_DEPTH / 8; ++j) {
    const float4 own = sums[j] * share.xxyy;
    const float2 other = from_lanes(lower ? own.lo : own.hi, 1);
    float4 v = lower ? (float4)(other, own.hi) : (float4)(own.lo, other);
    const int column = 8 * j + lane % 4 / 2 * 4;
    const int lanes = 4;
    if (row < ALL_QUERIES) {
      EPILOGUE
    }
  }
}
