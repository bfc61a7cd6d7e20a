// Samples frames as core/frame/sample.hpp defines, one work-item a pixel. `extra` holds what frames.cpp packs,
// whose structs these mirror: for each picture a header and the taps of each column and row, then all the planes.

typedef struct {
  int origin, row_stride, pixel_stride, shift_x, shift_y, word_bytes, big_endian, bit_shift, mask;
} Component;

typedef struct {
  float matrix[3][4];
  Component components[3];
  int swap_axes;
} Header;

typedef struct {
  int first, second;  // negative where no picture falls
  float weight;
} Taps;

static inline float read_sample(global const uchar* planes, const Component* c, int x, int y) {
  global const uchar* word = planes + (c->origin + (y >> c->shift_y) * c->row_stride + (x >> c->shift_x) * c->pixel_stride);
  uint bits = word[0];
  for (int i = 1; i < c->word_bytes; ++i) bits = c->big_endian ? bits << 8 | word[i] : bits | (uint)word[i] << 8 * i;
  return bits >> c->bit_shift & c->mask;
}

KERNEL {
  const uint item = get_global_id(0);
  const int x = item % WIDTH;
  const int y = item / WIDTH % HEIGHT;
  const int picture = item / WIDTH / HEIGHT;
  if (picture >= PICTURES) return;
  global const Header* header = (global const Header*)(extra + picture * (sizeof(Header) + (WIDTH + HEIGHT) * sizeof(Taps)));
  global const Taps* taps = (global const Taps*)(header + 1);
  const Taps across = taps[header->swap_axes ? WIDTH + y : x];
  const Taps down = taps[header->swap_axes ? x : WIDTH + y];

  float3 levels = PAD_LEVELS;
  if (across.first >= 0 && down.first >= 0) {
    float3 rgb = (float3)(header->matrix[0][3], header->matrix[1][3], header->matrix[2][3]);
    UNROLL
    for (int i = 0; i < 3; ++i) {
      const Component c = header->components[i];
      const float upper = mix(read_sample(extra, &c, across.first, down.first),
                              read_sample(extra, &c, across.second, down.first), across.weight);
      const float lower = mix(read_sample(extra, &c, across.first, down.second),
                              read_sample(extra, &c, across.second, down.second), across.weight);
      rgb += mix(upper, lower, down.weight) * (float3)(header->matrix[0][i], header->matrix[1][i], header->matrix[2][i]);
    }
    rgb = clamp(rgb, 0.0f, 255.0f);
    levels = CHANNELS == 1 ? (float3)(dot(rgb, GREY_SHARES)) : REVERSED ? rgb.zyx : rgb;
  }
  levels = (levels - MEANS) * SCALES;
  UNROLL
  for (int channel = 0; channel < CHANNELS; ++channel) {
    const float v = channel == 0 ? levels.x : channel == 1 ? levels.y : levels.z;
    EPILOGUE
  }
}
