core_sources += files('call.cpp', 'control.cpp', 'converters.cpp', 'einsum.cpp', 'foreign.cpp', 'formats.cpp',
  'formulas.cpp', 'fourier.cpp', 'geometry.cpp', 'json_config.cpp', 'known.cpp', 'model_files.cpp', 'model_folder.cpp',
  'order.cpp', 'pretrained.cpp', 'shapes.cpp', 'sidecars.cpp', 'source.cpp')
subdir('onnx')
subdir('openvino')
subdir('safetensors')
subdir('tflite')
