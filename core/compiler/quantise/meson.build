core_sources += files('calibration.cpp', 'delay_dequantize.cpp', 'fold_dequantize.cpp', 'fuse_quantize.cpp',
  'narrowing.cpp', 'signals.cpp', 'use_bf16.cpp', 'use_integers.cpp')
