core_sources += files('sample.cpp')
