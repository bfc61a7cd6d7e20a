element_sources += files('overlay.cpp')
