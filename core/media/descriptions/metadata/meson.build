core_sources += files('metadata.cpp', 'model_info.cpp', 'rapidocr.cpp', 'ultralytics.cpp')
