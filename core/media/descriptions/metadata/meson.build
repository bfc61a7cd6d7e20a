core_sources += files('metadata.cpp', 'model_info.cpp', 'rapidocr.cpp', 'ultralytics.cpp')
core_sources += files('tflite.cpp', 'tflite_detector.cpp', 'tflite_port.cpp')
