core_sources += files('band.cpp', 'blob.cpp', 'check.cpp', 'check_band.cpp', 'layout.cpp', 'memory_plan.cpp',
  'options.cpp', 'reach.cpp')
