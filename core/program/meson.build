core_sources += files('band.cpp', 'blob.cpp', 'check.cpp', 'layout.cpp', 'memory_plan.cpp')
