// One query's attention over a key-value cache, with a work-group for each head. The work-items first share the
// positions to score them, and then sum the values in PARTS interleaved parts.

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
  for (int at = thread; at < positions; at += THREADS) {
    float4 sum = 0.0f;
    for (int k = first; k < first + DEPTH; k += 4)
      sum += QUERY(k) * (at < length ? CACHED4(KEYS + at * WIDTH + k) : NEW_KEY(k));
    shares[at] = ((sum.x + sum.y) + (sum.z + sum.w)) * SCALE;
    peak = fmax(peak, shares[at]);
  }
  peaks[thread] = peak;
  barrier(CLK_LOCAL_MEM_FENCE);

  float highest = -INFINITY;
  for (int other = 0; other < THREADS; ++other) highest = fmax(highest, peaks[other]);
  float total = 0.0f;
  for (int at = thread; at < positions; at += THREADS) {
    shares[at] = exp(shares[at] - highest);
    total += shares[at];
  }
  totals[thread] = total;
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int item = thread; item < PARTS * DEPTH; item += THREADS) {
    const int column = first + item % DEPTH;
    float sum = HAS_NEW && item < DEPTH ? shares[length] * NEW_VALUE : 0.0f;
    for (int at = item / DEPTH; at < length; at += PARTS) sum += shares[at] * CACHED(VALUES + at * WIDTH + column);
    sums[item] = sum;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int column = first + thread; column < first + DEPTH; column += THREADS) {
    float whole = 0.0f;
    for (int other = 0; other < THREADS; ++other) whole += totals[other];
    float v = 0.0f;
    for (int part = 0; part < PARTS; ++part) v += sums[part * DEPTH + column - first];
    if (positions > 0) v /= whole;
    EPILOGUE
  }
}
