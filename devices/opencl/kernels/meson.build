opencl_sources += files('attention.cpp', 'elementwise.cpp', 'formulas.cpp', 'frames.cpp', 'gemm.cpp', 'indexed.cpp',
  'rows.cpp', 'source.cpp', 'tiles.cpp', 'token.cpp', 'window.cpp')

foreach kernel : ['attention', 'cached_attention', 'cells', 'gemm', 'map', 'matvec', 'prelude', 'product', 'rows',
  'sample', 'tensor_cores', 'wgmma', 'window']
  configure_file(input: text_literal, output: kernel + '.cl.inc',
    configuration: {'TEXT': import('fs').read(kernel + '.cl')})
endforeach
