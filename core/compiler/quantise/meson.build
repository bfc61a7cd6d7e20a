core_sources += files('calibration.cpp', 'calibrator.cpp', 'channel_scales.cpp', 'delay_dequantize.cpp',
  'fold_dequantize.cpp', 'fuse_quantize.cpp', 'narrowing.cpp', 'sensitivity.cpp', 'signals.cpp',
  'use_halves.cpp', 'use_integers.cpp')
