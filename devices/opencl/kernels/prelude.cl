// What every kernel starts with. Floats are computed in single precision however they are stored, and halves
// are touched only through vload_half and vstore_half, which need no extension.

#define NUMBERS global const int* restrict P
#define KERNEL kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void run(ARGUMENTS)

// For loops whose bounds are constant only in a specialised program.
#if SPECIALISED
#define UNROLL _Pragma("unroll")
#else
#define UNROLL
#endif

static inline float load_f32(global const float* p) { return *p; }
static inline float load_f16(global const half* p) { return vload_half(0, p); }
static inline void store_f32(global float* p, float v) { *p = v; }
static inline void store_f16(global half* p, float v) { vstore_half(v, 0, p); }

// Four neighbours, aligned to their whole size.
static inline float4 load4_f32(global const float* p) { return *(global const float4*)p; }
static inline void store4_f32(global float* p, float4 v) { *(global float4*)p = v; }

#if PTX
static inline float2 from_halves(uint bits) {
  float low, high;
  __asm__("{ .reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }"
      : "=f"(low), "=f"(high)
      : "r"(bits));
  return (float2)(low, high);
}
static inline uint to_halves(float2 v) {
  uint bits;
  __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(v.y), "f"(v.x));
  return bits;
}
static inline float4 load4_f16(global const half* p) {
  const uint2 bits = *(global const uint2*)p;
  return (float4)(from_halves(bits.x), from_halves(bits.y));
}
static inline void store4_f16(global half* p, float4 v) {
  *(global uint2*)p = (uint2)(to_halves(v.lo), to_halves(v.hi));
}

// The value that the work-item has whose number differs by these bits, within a warp.
static inline float from_lane(float value, int distance) {
  float other;
  __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(other) : "f"(value), "r"(distance));
  return other;
}

// Copies 16 bytes, or zeros, to local memory without passing through registers.
#define COPY_LATER(cache, to, from, present)                                                     \
  __asm__ volatile("cp.async." cache ".shared.global [%0], [%1], 16, %2;" ::"r"((uint)(size_t)(to)), \
                   "l"((ulong)(from)), "r"(present ? 16 : 0)                                     \
                   : "memory")

// A minimax fit from 0 to 6 of the binary logarithm of the normal distribution's tail. GELU is then within 1e-6, and
// within half a step of f16.
#define LOG_TAIL(t)                                                                             \
  (-1.0000058f + (t) * (-1.15101882f + (t) * (-0.459308317f + (t) * (-0.0528119994f + (t) * \
   (0.00778636144f + (t) * (-0.000707380525f + (t) * 2.87537063e-5f))))))
#define TIMES_TAIL(t) ((t) * native_exp2(LOG_TAIL(t)))
#define GELU_FOR_HALVES(x) (((x) < 0.0f ? 0.0f : (x)) - TIMES_TAIL(fmin(fabs(x), 6.0f)))
#else
static inline float4 load4_f16(global const half* p) { return vloada_half4(0, p); }
static inline void store4_f16(global half* p, float4 v) { vstorea_half4(v, 0, p); }
#endif

// Bytes are exact as floats, which lets max pooling take them.
#define BYTES(name, type)                                                                                \
  static inline float load_##name(global const type* p) { return *p; }                                   \
  static inline void store_##name(global type* p, float v) { *p = convert_##type##_sat(v); }             \
  static inline float4 load4_##name(global const type* p) { return convert_float4(vload4(0, p)); }       \
  static inline void store4_##name(global type* p, float4 v) { vstore4(convert_##type##4_sat(v), 0, p); }
BYTES(u8, uchar)
BYTES(i8, char)

// The first `lanes` of four elements at any step and alignment.
#define STRIDED(name, type)                                                                  \
  static inline float4 gather_##name(global const type* p, int step, int lanes) {            \
    const int last = lanes - 1;                                                              \
    return (float4)(load_##name(p), load_##name(p + min(1, last) * step),                    \
                    load_##name(p + min(2, last) * step), load_##name(p + min(3, last) * step)); \
  }                                                                                          \
  static inline void scatter_##name(global type* p, int step, int lanes, float4 v) {         \
    store_##name(p, v.x);                                                                    \
    if (lanes > 1) store_##name(p + step, v.y);                                              \
    if (lanes > 2) store_##name(p + 2 * step, v.z);                                          \
    if (lanes > 3) store_##name(p + 3 * step, v.w);                                          \
  }
STRIDED(f32, float)
STRIDED(f16, half)
STRIDED(u8, uchar)
STRIDED(i8, char)

// Unlike fmin and fmax, these keep NaN.
#define LEAST(a, b) (((b) < (a)) | isnan(b) ? (b) : (a))
#define GREATEST(a, b) (((b) > (a)) | isnan(b) ? (b) : (a))

static inline int divide_up(int a, int b) { return (uint)(a + b - 1) / (uint)b; }
