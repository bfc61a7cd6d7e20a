core_sources += files('attach_frames.cpp', 'carry_sequences.cpp', 'cell_labels.cpp', 'decompose.cpp',
  'fold_pads.cpp',
  'fold_scales.cpp', 'fold_space_to_depth.cpp', 'fuse_attention.cpp', 'fuse_chains.cpp', 'fuse_epilogues.cpp',
  'hoist_upsampling.cpp', 'links.cpp', 'merge_duplicates.cpp', 'merge_permutes.cpp', 'merge_siblings.cpp',
  'recognise.cpp', 'shape_loops.cpp', 'simplify.cpp', 'sparse_heads.cpp', 'widen_batch.cpp',
  'widen_halves.cpp')
