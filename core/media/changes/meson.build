core_sources += files('agreement.cpp', 'change_job.cpp', 'change_watch.cpp', 'dense_fallback.cpp', 'tolerance_map.cpp')
