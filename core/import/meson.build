core_sources += files('geometry.cpp', 'source.cpp')
subdir('onnx')
