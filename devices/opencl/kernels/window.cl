// Depthwise convolution and pooling. A work-item makes BLOCK_HEIGHT x BLOCK_WIDTH pixels of four channels, and
// reads each pixel that they need once. A block is one pixel long on an axis that is dilated. Work-items follow
// the order of memory, in which TOGETHER channels of a pixel are neighbours.

#if MAXIMUM
#define NOTHING -INFINITY
#else
#define NOTHING 0.0f
#endif

// How many taps of a window that starts at `first` lie from `low` up to `high`.
static inline int taps_within(int first, int taps, int dilation, int low, int high) {
  int count = 0;
  for (int tap = 0; tap < taps; ++tap) count += first + tap * dilation >= low && first + tap * dilation < high;
  return count;
}

KERNEL {
  uint item = get_global_id(0);
  const uint quads = divide_up(TOGETHER, 4);
  const uint across = divide_up(OUT_WIDTH, BLOCK_WIDTH);
  const uint down = divide_up(OUT_HEIGHT, BLOCK_HEIGHT);
  int channel = item % quads * 4;
  item /= quads;
  const int first_x = item % across * BLOCK_WIDTH;
  item /= across;
  const int first_y = item % down * BLOCK_HEIGHT;
  item /= down;
#if BLOCKED
  channel += item % (CHANNELS / TOGETHER) * TOGETHER;
  item /= CHANNELS / TOGETHER;
#endif
  const int picture = item;
  if (picture >= PICTURES) return;
  const int lanes = CHANNELS - channel;
  const int top = first_y * STRIDE_Y - PAD_TOP;
  const int left = first_x * STRIDE_X - PAD_LEFT;

  float4 totals[BLOCK_HEIGHT * BLOCK_WIDTH];
#pragma unroll
  for (int p = 0; p < BLOCK_HEIGHT * BLOCK_WIDTH; ++p) totals[p] = NOTHING;
  UNROLL_ROWS
  for (int i = 0; i < (BLOCK_HEIGHT - 1) * STRIDE_Y + WINDOW_HEIGHT; ++i) {
    UNROLL_COLUMNS
    for (int j = 0; j < (BLOCK_WIDTH - 1) * STRIDE_X + WINDOW_WIDTH; ++j) {
      const int y = top + i * DILATION_Y;
      const int x = left + j * DILATION_X;
      const float4 pixel = ((uint)y < HEIGHT) & ((uint)x < WIDTH) ? PIXEL : (float4)(NOTHING);
#pragma unroll
      for (int p = 0; p < BLOCK_HEIGHT * BLOCK_WIDTH; ++p) {
        const int tap_y = i - p / BLOCK_WIDTH * STRIDE_Y;
        const int tap_x = j - p % BLOCK_WIDTH * STRIDE_X;
        if ((uint)tap_y >= WINDOW_HEIGHT || (uint)tap_x >= WINDOW_WIDTH) continue;
#if MAXIMUM
        totals[p] = GREATEST(totals[p], pixel);
#else
        totals[p] += pixel * WEIGHT;
#endif
      }
    }
  }

#pragma unroll
  for (int p = 0; p < BLOCK_HEIGHT * BLOCK_WIDTH; ++p) {
    const int y = first_y + p / BLOCK_WIDTH;
    const int x = first_x + p % BLOCK_WIDTH;
    if (y >= OUT_HEIGHT || x >= OUT_WIDTH) continue;
    float4 v = totals[p];
#if AVERAGE
    v /= (float)max(taps_within(y * STRIDE_Y - PAD_TOP, WINDOW_HEIGHT, DILATION_Y, COUNT_TOP, COUNT_BOTTOM) *
                        taps_within(x * STRIDE_X - PAD_LEFT, WINDOW_WIDTH, DILATION_X, COUNT_LEFT, COUNT_RIGHT),
                    1);
#endif
    EPILOGUE
  }
}
