opencl_sources += files('elementwise.cpp', 'formulas.cpp', 'frames.cpp', 'gemm.cpp', 'indexed.cpp', 'rows.cpp',
  'source.cpp', 'tiles.cpp', 'window.cpp')

foreach kernel : ['gemm', 'map', 'prelude', 'rows', 'sample', 'window']
  configure_file(input: text_literal, output: kernel + '.cl.inc',
    configuration: {'TEXT': import('fs').read(kernel + '.cl')})
endforeach
