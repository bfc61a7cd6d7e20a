core_sources += files('ctc.cpp', 'part_compiler.cpp', 'recogniser.cpp', 'transcriber.cpp', 'vocabulary.cpp',
  'voice.cpp', 'whisper.cpp', 'whisper_rules.cpp')
