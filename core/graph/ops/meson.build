core_sources += files('elementwise.cpp', 'linear.cpp', 'movement.cpp', 'sample.cpp', 'spatial.cpp', 'support.cpp',
  'window.cpp')
