core_sources += files('hugging_face.cpp', 'metadata.cpp', 'model_info.cpp', 'preprocessing.cpp', 'rapidocr.cpp',
  'tflite.cpp', 'tflite_detector.cpp', 'tflite_port.cpp', 'ultralytics.cpp')
configure_file(input: text_literal, output: 'image_processors.json.inc',
  configuration: {'TEXT': import('fs').read('image_processors.json')})
