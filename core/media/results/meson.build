core_sources += files('geometry.cpp', 'stages.cpp')
