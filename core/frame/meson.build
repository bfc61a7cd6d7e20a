core_sources += files('filter.cpp', 'sample.cpp')
