# Each of these is compiled once for every instruction set, and chosen at run time.
hwy_dep = declare_dependency(dependencies: dependency('libhwy'),
  compile_args: '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)')
simd_sources = files('kernels/sampler.cpp', 'kernels/wide_sampler.cpp', 'simd/amx_gemm.cpp', 'simd/arm_gemm.cpp',
  'simd/cells.cpp', 'simd/chain.cpp', 'simd/compare.cpp', 'simd/convert.cpp', 'simd/depthwise.cpp',
  'simd/dot_depthwise.cpp', 'simd/elementwise.cpp', 'simd/gemm.cpp', 'simd/instruction_set.cpp',
  'simd/narrow_gemm.cpp', 'simd/rows.cpp', 'simd/winograd.cpp')
simd_lib = static_library('sluice-simd', simd_sources, dependencies: [core_dep, hwy_dep], pic: true)

device_sources += files(
  'changes/picture.cpp',
  'changes/pixels.cpp',
  'changes/plan.cpp',
  'changes/program.cpp',
  'changes/spans.cpp',
  'changes/stages.cpp',
  'kernels/attention.cpp',
  'kernels/chain.cpp',
  'kernels/chain_program.cpp',
  'kernels/conv.cpp',
  'kernels/convert.cpp',
  'kernels/copy.cpp',
  'cpu_device.cpp',
  'kernels/depthwise.cpp',
  'kernels/elementwise.cpp',
  'kernels/epilogue.cpp',
  'kernels/extremes.cpp',
  'kernels/filter.cpp',
  'kernels/gather.cpp',
  'kernels/grid_sample.cpp',
  'kernels/image.cpp',
  'kernels/matmul.cpp',
  'kernels/packing.cpp',
  'kernels/pad.cpp',
  'kernels/recurrent.cpp',
  'kernels/rows.cpp',
  'kernels/separable.cpp',
  'kernels/shuffle.cpp',
  'kernels/sparse.cpp',
  'kernels/table.cpp',
  'kernels/winograd.cpp',
  'passes/form_bands.cpp',
)
device_private_deps += declare_dependency(link_with: simd_lib, dependencies: hwy_dep)
