core_sources += files('elementwise.cpp', 'expr.cpp', 'linear.cpp', 'movement.cpp', 'sample.cpp', 'spatial.cpp', 'support.cpp',
  'window.cpp')
core_sources += files('control.cpp', 'detection.cpp', 'dynamic.cpp', 'recurrent.cpp')
core_sources += files('bit_cast.cpp', 'conv_transpose.cpp', 'indexing.cpp', 'ordering.cpp', 'quantize.cpp', 'volume.cpp',
  'warp.cpp')
core_sources += files('attention.cpp', 'chain.cpp', 'composite.cpp', 'fixed.cpp', 'narrow.cpp', 'token.cpp')
