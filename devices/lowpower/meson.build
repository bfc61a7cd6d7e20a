lowpower_simd_lib = static_library('sluice-lowpower-simd', 'kernels/simd.cpp', dependencies: [core_dep, hwy_dep], pic: true)

device_sources += files(
  'passes/constants.cpp',
  'passes/convert.cpp',
  'passes/images.cpp',
  'kernels/kernels.cpp',
  'passes/layers.cpp',
  'lowpower_device.cpp',
  'passes/plan.cpp',
  'kernels/products.cpp',
  'passes/scales.cpp',
  'passes/trials.cpp',
)
device_private_deps += declare_dependency(link_with: lowpower_simd_lib)
