// Matrix-vector products. SHARERS neighbouring work-items read one column's weights, once for all the ROWS. Every
// loop has the same turns for all work-items: PoCL miscompiles such a loop inside one that has not.

KERNEL {
  local float partial[ROWS * THREADS];
  const int thread = get_local_id(0);
  const int sharer = thread % SHARERS;
  const int wanted = get_global_id(0) / SHARERS;
  const int column = min(wanted, COLUMNS - 1);
  float4 sums[ROWS];
  for (int row = 0; row < ROWS; ++row) sums[row] = 0.0f;
  for (int start = 0; start < DEPTH; start += 4 * SHARERS) {
    const bool inside = start + 4 * sharer < DEPTH;
    const int k = inside ? start + 4 * sharer : 0;
    const float4 weights = WEIGHTS(column * DEPTH + k) * SCALE;
    for (int row = 0; row < ROWS; ++row) {
      const float4 product = DATA(row * ROW_STRIDE + k) * weights;
      sums[row] += inside ? product : 0.0f;
    }
  }
  for (int row = 0; row < ROWS; ++row)
    partial[row * THREADS + thread] = (sums[row].x + sums[row].y) + (sums[row].z + sums[row].w);
#if SHARERS > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  for (int row = 0; row < ROWS; ++row) {
    float v = BIAS;
    for (int other = 0; other < SHARERS; ++other) v += partial[row * THREADS + thread - sharer + other];
    if (sharer == 0 && wanted < COLUMNS) {
      EPILOGUE
    }
  }
}
