core_sources += files('attach_frames.cpp', 'block_channels.cpp', 'carry_sequences.cpp', 'decompose.cpp',
  'fold_pads.cpp', 'fold_scales.cpp', 'fold_space_to_depth.cpp', 'fuse_epilogues.cpp', 'fuse_separable.cpp',
  'hoist_upsampling.cpp', 'merge_duplicates.cpp', 'merge_permutes.cpp', 'merge_siblings.cpp', 'recognise.cpp',
  'shape_loops.cpp', 'simplify.cpp', 'splice.cpp', 'widen_batch.cpp', 'widen_halves.cpp')
