core_sources += files('scheduler.cpp')
