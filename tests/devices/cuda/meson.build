shared_library('cuda', 'stand_in.cpp', soversion: '1', override_options: ['optimization=0'])
