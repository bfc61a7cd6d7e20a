// A warp's products of halves, in PTX. The fragments' layouts are those of its manual's mma.m16n8k16.

static inline uint2 packed(float4 v) { return (uint2)(to_halves(v.lo), to_halves(v.hi)); }

// Four matrices of 8 x 8, whose rows the lanes point to in turn.
#define MATRIX_LOADER(name, how)                                                                  \
  static inline uint4 name(local const uint4* row) {                                              \
    uint x, y, z, w;                                                                              \
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];"    \
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w)                                         \
                     : "r"((uint)(size_t)row)                                                     \
                     : "memory");                                                                 \
    return (uint4)(x, y, z, w);                                                                   \
  }
MATRIX_LOADER(load_matrices, "")
MATRIX_LOADER(load_transposed, ".trans")

static inline float4 multiply_add(uint4 a, uint2 b, float4 sums) {
  float x = sums.x, y = sums.y, z = sums.z, w = sums.w;
  __asm__("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
  return (float4)(x, y, z, w);
}
