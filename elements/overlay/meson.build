element_sources += files('annotate.cpp', 'canvas.cpp', 'overlay.cpp', 'pen.cpp', 'redactor.cpp', 'reference_frame.cpp')
