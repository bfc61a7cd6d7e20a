core_sources += files('builder.cpp', 'checkpoint.cpp', 'detr.cpp', 'importer.cpp', 'narrow_weights.cpp', 'resnet.cpp',
  'vit.cpp', 'wav2vec2.cpp', 'whisper.cpp')
