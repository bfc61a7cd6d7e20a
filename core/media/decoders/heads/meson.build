core_sources += files('classify.cpp', 'detect.cpp', 'planes.cpp', 'segment.cpp')
