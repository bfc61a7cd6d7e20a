core_sources += files('filter.cpp', 'image.cpp', 'sample.cpp')
