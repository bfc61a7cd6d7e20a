// Matrix-vector products. SHARERS neighbouring work-items read one column's weights, once for all the ROWS.

KERNEL {
  local float partial[ROWS * THREADS];
  const int thread = get_local_id(0);
  const int sharer = thread % SHARERS;
  const int wanted = get_global_id(0) / SHARERS;
  const int column = min(wanted, COLUMNS - 1);
  float4 sums[ROWS];
  for (int row = 0; row < ROWS; ++row) sums[row] = 0.0f;
  for (int k = 4 * sharer; k < DEPTH; k += 4 * SHARERS) {
    const float4 weights = WEIGHTS(column * DEPTH + k) * SCALE;
    for (int row = 0; row < ROWS; ++row) sums[row] += DATA(row * ROW_STRIDE + k) * weights;
  }
  for (int row = 0; row < ROWS; ++row)
    partial[row * THREADS + thread] = (sums[row].x + sums[row].y) + (sums[row].z + sums[row].w);
#if SHARERS > 1
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  if (wanted >= COLUMNS) return;
  for (int row = sharer; row < ROWS; row += SHARERS) {
    float v = BIAS;
    for (int other = 0; other < SHARERS; ++other) v += partial[row * THREADS + thread - sharer + other];
    EPILOGUE
  }
}
