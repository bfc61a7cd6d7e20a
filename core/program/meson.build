core_sources += files('blob.cpp', 'check.cpp', 'layout.cpp', 'memory_plan.cpp')
