core_sources += files('clip.cpp', 'crop.cpp', 'family_choice.cpp', 'fitter.cpp', 'fixed_size.cpp', 'picture_input.cpp', 'quantised_input.cpp',
  'recipe.cpp', 'starting_point.cpp')
