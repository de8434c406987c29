"""Operations on plain 2-D and 3-D arrays that every stage shares. Import them from their modules.

| Module | Holds |
|---|---|
| `boxes` | `bounding_box`, `flat_indices`, `faces`, `border` |
| `filters` | `blur`, `LocalMean`, `wide_mean`, `correlate` |
| `morphology` | `dilate`, `erode`, `close`, `spread`, `majority`, `between`, `surface` |
| `components` | `Components`, `large_components`, `fill_holes` |
| `distance` | `distance_inside` |
| `watershed` | `watershed`, `pass_heights` |
| `resampling` | `block_sizes`, `shrink`, `enlarge` |
| `subsampling` | `subsample`, `jittered`, `sample_stride`, `SAMPLE_SIZE` |
| `types` | `Mask`, `Floats`, `Spacing`, `Box` |
"""
