// Reductions, softmax and normalisation. SHARERS work-items share each line of LENGTH elements. Those that are
// neighbours in the work-group read neighbours in memory: along the line if ALONG_FIRST, else across lines.

#define LINES_A_GROUP (THREADS / SHARERS)
#if HELD
// A short line is read once, all at the same time, and kept in registers.
#define EACH \
  _Pragma("unroll") for (int turn = 0, along = sharer; turn < HELD; ++turn, along += SHARERS) \
    if (LENGTH % SHARERS == 0 || along < LENGTH)
#define ELEMENT held[turn]
#else
#define EACH for (int along = sharer; along < LENGTH; along += SHARERS)
#define ELEMENT STORED
#endif
#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))

// Leaves every sharer with all of their values combined, in an order that is the same on each run.
#if SHARERS == 1
#define SHARE(value, combine)
#elif PTX && ALONG_FIRST && SHARERS <= 32
#define SHARE(value, combine)                                                        \
  _Pragma("unroll") for (int distance = 1; distance < SHARERS; distance *= 2) {      \
    const float other = from_lane(value, distance);                                  \
    value = combine(value, other);                                                   \
  }
#else
#define SHARE(value, combine)                                                   \
  barrier(CLK_LOCAL_MEM_FENCE);                                                 \
  partial[sharer * LINES_A_GROUP + own_line] = value;                           \
  barrier(CLK_LOCAL_MEM_FENCE);                                                 \
  value = partial[own_line];                                                    \
  for (int other = 1; other < SHARERS; ++other) {                               \
    value = combine(value, partial[other * LINES_A_GROUP + own_line]);          \
  }
#endif

KERNEL {
  local float partial[THREADS];
  const uint thread = get_local_id(0);
  const int sharer = ALONG_FIRST ? thread % SHARERS : thread / LINES_A_GROUP;
  const int own_line = ALONG_FIRST ? thread / SHARERS : thread % LINES_A_GROUP;
  const int wanted = get_group_id(0) * LINES_A_GROUP + own_line;
  const int line = min(wanted, LINES - 1);
#if HELD
  float held[HELD];
  EACH held[turn] = STORED;
#endif

#if defined(COMBINE)
  float v = IDENTITY;
  EACH {
    const float x = ELEMENT;
    v = COMBINE(v, x);
  }
  SHARE(v, COMBINE)
  v /= DIVISOR;
  if (wanted < LINES && sharer == 0) {
    EPILOGUE
  }
#elif defined(LOGARITHM)
  float peak = -INFINITY;
  EACH peak = fmax(peak, ELEMENT);
  SHARE(peak, fmax)
  float sum = 0.0f;
  EACH sum += exp(ELEMENT - peak);
  SHARE(sum, ADD)
  if (wanted >= LINES) return;
  EACH {
    float v = LOGARITHM ? ELEMENT - peak - log(sum) : exp(ELEMENT - peak) / sum;
    EPILOGUE
  }
#else
  float mean = 0.0f;
  EACH mean += ELEMENT;
  SHARE(mean, ADD)
  mean /= LENGTH;
  float squares = 0.0f;
  EACH squares += (ELEMENT - mean) * (ELEMENT - mean);
  SHARE(squares, ADD)
  const float scale = 1.0f / sqrt(squares / LENGTH + EPSILON);
  if (wanted >= LINES) return;
  EACH {
    float v = (ELEMENT - mean) * scale;
    EPILOGUE
  }
#endif
}
