element_sources += files('audio.cpp', 'classify.cpp', 'detect.cpp', 'infer.cpp', 'segment.cpp',
  'transcribe.cpp', 'transform.cpp')
