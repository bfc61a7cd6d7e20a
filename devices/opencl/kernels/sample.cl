// Samples frames as core/frame/sample.hpp defines, one work-item a pixel. `extra` holds what frames.cpp packs,
// whose structs these mirror: a header for each picture, then the filter tables, then the planes.

typedef struct {
  int origin, row_stride, pixel_stride, shift_x, shift_y, word_bytes, big_endian, bit_shift, mask;
} Component;

typedef struct {
  int begin, end, taps, first, weights;
} Table;

typedef struct {
  float rows[3][3];
  int x, y, width, height, repeats_edge, rounds;
} Warp;

typedef struct {
  float matrix[3][4];
  Component components[3];
  Table x, y;
  int swap_axes;
  Warp warp;
} Header;

// One pixel's taps along a stored axis.
typedef struct {
  int first, taps;
  global const float* weights;
} Footprint;

static inline Footprint footprint(global const uchar* tables, const Table* table, int pixel) {
  const int index = pixel - table->begin;
  const Footprint found = {((global const int*)(tables + table->first))[index], table->taps,
                           (global const float*)(tables + table->weights) + index * table->taps};
  return found;
}

static inline float read_sample(global const uchar* planes, const Component* c, int x, int y) {
  global const uchar* word = planes + (c->origin + (y >> c->shift_y) * c->row_stride + (x >> c->shift_x) * c->pixel_stride);
  uint bits = word[0];
  for (int i = 1; i < c->word_bytes; ++i) bits = c->big_endian ? bits << 8 | word[i] : bits | (uint)word[i] << 8 * i;
  return bits >> c->bit_shift & c->mask;
}

static inline float3 components_at(global const uchar* planes, const Header* header, int x, int y) {
  return (float3)(read_sample(planes, &header->components[0], x, y), read_sample(planes, &header->components[1], x, y),
                  read_sample(planes, &header->components[2], x, y));
}

static inline float3 to_rgb(const Header* header, float3 values) {
  float3 rgb = (float3)(header->matrix[0][3], header->matrix[1][3], header->matrix[2][3]);
  rgb += values.x * (float3)(header->matrix[0][0], header->matrix[1][0], header->matrix[2][0]);
  rgb += values.y * (float3)(header->matrix[0][1], header->matrix[1][1], header->matrix[2][1]);
  rgb += values.z * (float3)(header->matrix[0][2], header->matrix[1][2], header->matrix[2][2]);
  return clamp(rgb, 0.0f, 255.0f);
}

static inline float3 to_bytes(float3 levels) { return floor(clamp(levels + ROUNDING_BIAS, 0.0f, 255.0f)); }

// MOST_TAPS lets the compiler unroll the bilinear filter.
static inline float3 rgb_at(global const uchar* planes, const Header* header, Footprint across, Footprint down) {
  float3 sum = 0.0f;
  for (int row = 0; row < MOST_TAPS && row < down.taps; ++row) {
    float3 line = 0.0f;
    for (int column = 0; column < MOST_TAPS && column < across.taps; ++column) {
      const float3 values = components_at(planes, header, across.first + column, down.first + row);
      line += across.weights[column] * (ON_BYTES ? to_bytes(to_rgb(header, values)) : values);
    }
    sum += down.weights[row] * (ON_BYTES ? to_bytes(line) : line);
  }
  return ON_BYTES ? to_bytes(sum) : to_rgb(header, sum);
}

static inline float warp_row(const Warp* warp, int row, int x, int y) {
  return warp->rows[row][0] * x + (warp->rows[row][1] * y + warp->rows[row][2]);
}

// RGB, and how much of the pixel is not padding.
static inline float4 warped_rgb(global const uchar* planes, const Header* header, int x, int y) {
  const Warp* warp = &header->warp;
  float2 at = (float2)(warp_row(warp, 0, x, y), warp_row(warp, 1, x, y)) / warp_row(warp, 2, x, y);
  if (warp->rounds) at = rint(at * WARP_STEPS) * (1 / WARP_STEPS);
  const float2 last = (float2)(warp->width - 1, warp->height - 1);
  const float2 coverage = warp->repeats_edge ? (float2)(1.0f) : clamp(min(at, last - at) + 1.0f, 0.0f, 1.0f);
  const float2 inside = clamp(at, (float2)(0.0f), last);
  const float2 weight = inside - floor(inside);
  const int2 first = convert_int2(inside) + (int2)(warp->x, warp->y);
  const int2 second = convert_int2(ceil(inside)) + (int2)(warp->x, warp->y);
  const float3 upper = mix(components_at(planes, header, first.x, first.y), components_at(planes, header, second.x, first.y), weight.x);
  const float3 lower = mix(components_at(planes, header, first.x, second.y), components_at(planes, header, second.x, second.y), weight.x);
  return (float4)(to_rgb(header, mix(upper, lower, weight.y)), coverage.x * coverage.y);
}

KERNEL {
  const uint item = get_global_id(0);
  const int x = item % WIDTH;
  const int y = item / WIDTH % HEIGHT;
  const int picture = item / WIDTH / HEIGHT;
  if (picture >= PICTURES) return;
  const Header header = ((global const Header*)extra)[picture];
  const int along_x = header.swap_axes ? y : x;
  const int along_y = header.swap_axes ? x : y;

  float3 levels = PAD_LEVELS;
  if (along_x >= header.x.begin && along_x < header.x.end && along_y >= header.y.begin && along_y < header.y.end) {
    const float4 seen = header.warp.width != 0 ? warped_rgb(extra, &header, x, y)
        : (float4)(rgb_at(extra, &header, footprint(extra, &header.x, along_x), footprint(extra, &header.y, along_y)), 1.0f);
    const float3 own = CHANNELS == 1 ? (float3)(dot(seen.xyz, GREY_SHARES)) : REVERSED ? seen.zyx : seen.xyz;
    levels = seen.w < 1.0f ? mix(levels, own, seen.w) : own;
    if (header.warp.rounds) levels = floor(levels + WARP_ROUNDING_BIAS);
  }
  levels = (levels - MEANS) * SCALES;
  UNROLL
  for (int channel = 0; channel < CHANNELS; ++channel) {
    const float v = channel == 0 ? levels.x : channel == 1 ? levels.y : levels.z;
    EPILOGUE
  }
}
