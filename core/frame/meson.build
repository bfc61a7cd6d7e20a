core_sources += files('filter.cpp', 'frame_copy.cpp', 'homography.cpp', 'image.cpp', 'sample.cpp')
# Compiled once for every instruction set, so without the precompiled header.
core_private_deps += declare_dependency(link_with: static_library('sluice-frame-simd', 'plane_scaler.cpp', 'store.cpp',
  include_directories: root_include, dependencies: [fmt_dep, hwy_dep], pic: true))
