// One query's attention over a key-value cache, with a work-group for each head. The work-items first share the
// positions to score them, and then sum the values in PARTS interleaved parts. Every loop has the same turns for all
// work-items, as in matvec.cl, so one that is past the end repeats the last and stores nothing.

KERNEL {
  local float shares[CAPACITY + 1];
  local float peaks[THREADS];
  local float totals[THREADS];
  local float sums[PARTS * DEPTH];
  const int thread = get_local_id(0);
  const int first = get_group_id(0) * DEPTH;
  const int length = clamp(in2[0], 0, CAPACITY);
  const int positions = length + HAS_NEW;

  float peak = -INFINITY;
  for (int start = 0; start < positions; start += THREADS) {
    const int at = min(start + thread, positions - 1);
    float4 sum = 0.0f;
    for (int k = first; k < first + DEPTH; k += 4)
      sum += QUERY(k) * (at < length ? CACHED4(KEYS + at * WIDTH + k) : NEW_KEY(k));
    const float score = ((sum.x + sum.y) + (sum.z + sum.w)) * SCALE;
    if (at == start + thread) shares[at] = score;
    peak = fmax(peak, score);
  }
  peaks[thread] = peak;
  barrier(CLK_LOCAL_MEM_FENCE);

  float highest = -INFINITY;
  for (int other = 0; other < THREADS; ++other) highest = fmax(highest, peaks[other]);
  float total = 0.0f;
  for (int start = 0; start < positions; start += THREADS) {
    if (start + thread < positions) total += shares[start + thread] = exp(shares[start + thread] - highest);
  }
  totals[thread] = total;
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int start = 0; start < PARTS * DEPTH; start += THREADS) {
    const int item = min(start + thread, PARTS * DEPTH - 1);
    const int column = first + item % DEPTH;
    float sum = HAS_NEW && item < DEPTH ? shares[length] * NEW_VALUE : 0.0f;
    for (int turn = 0; turn < length; turn += PARTS) {
      const int at = turn + item / DEPTH;
      if (at < length) sum += shares[at] * CACHED(VALUES + at * WIDTH + column);
    }
    if (item == start + thread) sums[item] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  float whole = 0.0f;
  for (int other = 0; other < THREADS; ++other) whole += totals[other];
  for (int start = 0; start < DEPTH; start += THREADS) {
    const int column = first + min(start + thread, DEPTH - 1);
    float v = 0.0f;
    for (int part = 0; part < PARTS; ++part) v += sums[part * DEPTH + column - first];
    if (positions > 0) v /= whole;
    if (start + thread < DEPTH) {
      EPILOGUE
    }
  }
}
