core_sources += files('classify.cpp', 'detect.cpp', 'label_source.cpp', 'planes.cpp', 'segment.cpp')
